// A model, a composite kernel or firmware, with its inputs: what `run`, `bench`, `profile` and
// `verify` start from.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "ferrule/kernel.hpp"
#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/file_kind.hpp"
#include "tools/ferrule/firmware/firmware.hpp"
#include "tools/ferrule/npy.hpp"
#include "tools/ferrule/npz.hpp"

namespace ferrule::cli {

LoadOptions options_of(const ModelArguments& arguments);

/// Whether it is firmware, or a source model that is to become firmware.
bool is_firmware(const ModelArguments& arguments);

/// A sequence's tensors are NAME/0, NAME/1 and so on. An optional is what it holds, if anything.
void flatten(const std::string& name, FerruleContainer container, Tensor value,
             std::vector<NamedTensor>& tensors);

class Session {
 public:
  /// What to do about a tensor that is not given. A container that is not given is empty.
  enum class Missing : uint8_t {
    Refuse,
    Invent,  ///< Random floats, and zeros otherwise.
    Vary,    ///< Random floats and bytes, and zeros and ones otherwise.
  };

  /// Loads a compiled model, or compiles a source model for the shapes of the given inputs.
  Session(const ModelArguments& arguments, Missing missing);

  /// All but one are null.
  const Model* model() const { return std::get_if<Model>(&runnable_); }
  const Kernel* kernel() const { return std::get_if<Kernel>(&runnable_); }
  const Firmware* firmware() const { return std::get_if<Firmware>(&runnable_); }
  /// Calls `body` on whichever it is.
  auto visit(const auto& body) const { return std::visit(body, runnable_); }

  /// An input that is one tensor, as the runs so far have left it.
  const HostArray& array(const std::string& name) const { return arrays_.at(name).front(); }
  Inputs inputs() const { return views_; }
  const std::map<std::string, DLTensor>& views() const { return views_; }
  /// Those for which a source model was compiled.
  const std::map<std::string, std::vector<int64_t>>& source_shapes() const {
    return source_shapes_;
  }
  /// Those that the inputs came from.
  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  using Shapes = std::map<std::string, std::vector<int64_t>>;
  using Runnable = std::variant<Model, Kernel, Firmware>;

  static Runnable load(const ModelArguments& arguments, FileKind kind);
  Runnable open(const ModelArguments& arguments, Missing missing);
  Runnable open_source(const ModelArguments& arguments);
  void read_inputs(const std::vector<std::string>& values, const std::vector<std::string>& names);
  void invent_inputs(Missing missing);
  DLTensor view_of(const TensorInfo& input);

  std::map<std::string, std::vector<HostArray>> arrays_;  ///< Filled while the model is opened.
  Shapes shapes_;                                         ///< Likewise: of inputs to make up.
  std::vector<std::filesystem::path> files_;              ///< Likewise.
  Shapes source_shapes_;                                  ///< Likewise.
  Runnable runnable_;
  std::vector<TensorList> lists_;
  std::map<std::string, DLTensor> views_;
};

}  // namespace ferrule::cli
