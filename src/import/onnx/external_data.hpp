// The files beside a model that hold its tensors' contents.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "import/onnx/model.hpp"
#include "runtime/formats/files.hpp"
#include "support/array.hpp"

namespace ferrule::onnx {

class ExternalData {
 public:
  /// A model in memory has no path.
  explicit ExternalData(std::optional<std::filesystem::path> model) : model_(std::move(model)) {}

  /// The tensor's bytes, which must be those of this type and shape. Nothing is allocated until the
  /// file is known to have them.
  Array read(const proto::TensorProto& tensor, DType dtype, const Extents& shape);

  /// Those that have been read.
  const std::set<std::filesystem::path>& files() const { return files_; }

 private:
  std::span<const std::byte> find(const proto::TensorProto& tensor, uint64_t size);
  const MappedFile& open(const std::string& location);

  std::optional<std::filesystem::path> model_;
  std::optional<MappedFile> file_;  // The last one read: a model may have a file for each tensor.
  std::string location_;
  std::set<std::filesystem::path> files_;
  std::set<std::filesystem::path> real_files_;  ///< The same, with their links followed.
  uint64_t allowance_ = 0;                      ///< How many more bytes may be read from them.
};

}  // namespace ferrule::onnx
