// ONNX Runtime, as a second opinion. It is a Python package, so it runs in a process of its own.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "ferrule/verify.hpp"

namespace ferrule::cli {

class OnnxRuntime {
 public:
  /// Throws if it is not installed. A model's external data is in `data_folder`.
  explicit OnnxRuntime(std::filesystem::path data_folder);

  const std::string& version() const { return version_; }

  void run(std::span<const std::byte> model, const std::map<std::string, DLTensor>& inputs,
           const OutputReceiver& receive) const;

 private:
  std::filesystem::path data_folder_;
  std::string version_;
};

}  // namespace ferrule::cli
