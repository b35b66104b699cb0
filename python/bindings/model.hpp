// ferrule.Model: a compiled model, which can be saved and described even where it cannot run. And
// ferrule.Instance, which runs one with state.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/runtime.hpp"
#include "python/bindings/arguments.hpp"
#include "runtime/formats/metadata.hpp"

namespace ferrule::python {

/// Takes a number or None for the threads, a ferrule.Limits or None, and a GPU's name or None.
LoadOptions to_options(nb::handle threads, nb::handle limits, nb::handle device = nb::none());

/// A signature as the metadata has it, for an artifact that is not loaded.
Ports ports_of(const std::vector<formats::Port>& ports,
               const std::map<std::string, std::string>& state);

class PythonModel {
 public:
  /// Throws unless this machine can run the model.
  PythonModel(const std::filesystem::path& path, const LoadOptions& options);

  /// Takes an artifact for any CPU. If this one cannot run it, `run` says why. One for a GPU is
  /// loaded by its first use, so compiling and saving it need no driver.
  PythonModel(std::span<const std::byte> artifact, const LoadOptions& options);

  /// Takes a mapping or a sequence of values. It needs the GIL, and releases it meanwhile.
  nb::list run(nb::handle inputs, nb::handle stream) const;

  /// Throws if this machine cannot run the model.
  const Model& loaded() const;

  std::span<const std::byte> artifact() const {
    return foreign_.empty() ? loaded_->bytes() : foreign_;
  }
  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }

  /// As they were asked for: a zero's meaning may differ where the model is unpickled.
  const LoadOptions& options() const { return options_; }

 private:
  LoadOptions interruptible_options() const;
  void adopt(Model model);

  LoadOptions options_;
  mutable std::optional<Model> loaded_;  ///< Set under the GIL.
  std::vector<std::byte> foreign_;       ///< The artifact, if it was not loaded at once.
  std::string refusal_;                  ///< Why it cannot be.
  Ports inputs_;
  Ports outputs_;
};

/// Each method needs the GIL, and releases it while it may wait for another thread's turn.
class PythonInstance {
 public:
  /// `model` is a ferrule.Model.
  explicit PythonInstance(nb::handle model);

  nb::list run(nb::handle inputs, nb::handle stream);
  nb::dict get_state() const;
  void set_state(nb::handle values);
  void reset();

  const nb::object& model() const { return model_; }
  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }

 private:
  PythonInstance(nb::handle object, const PythonModel& model);

  nb::object model_;
  DLDevice device_;
  Instance instance_;
  Ports inputs_;
  Ports outputs_;
  Ports state_;
};

}  // namespace ferrule::python
