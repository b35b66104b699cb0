// ferrule.Kernel: a compiled composite kernel, which can be saved and described even where it
// cannot run.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/kernel.hpp"
#include "python/bindings/arguments.hpp"

namespace ferrule::python {

class PythonKernel {
 public:
  /// Takes an artifact for any CPU, and leaves loading it to the first run: a loaded kernel holds a
  /// file descriptor, and a batch may have thousands.
  PythonKernel(std::span<const std::byte> artifact, int threads, DLDevice device = {});
  PythonKernel(Kernel kernel, const LoadOptions& options)
      : PythonKernel(kernel.bytes(), options.threads, options.device) {
    loaded_ = std::move(kernel);
  }

  /// Loads it now, unless it is for another CPU or for a GPU.
  void load_if_possible();

  /// Throws if this machine cannot run the kernel.
  const Kernel& loaded();

  /// It needs the GIL, and releases it meanwhile.
  nb::list run(nb::handle inputs, nb::handle out, nb::handle stream);

  std::span<const std::byte> artifact() const { return artifact_; }
  const std::string& name() const { return name_; }
  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }
  uint64_t scratch_bytes() const { return scratch_bytes_; }
  /// As they were asked for: a zero's meaning may differ where the kernel is unpickled.
  const LoadOptions& options() const { return options_; }

 private:
  std::vector<std::byte> artifact_;
  LoadOptions options_;
  bool is_for_gpu_ = false;
  std::string name_;
  Ports inputs_;
  Ports outputs_;
  uint64_t scratch_bytes_ = 0;
  std::optional<Kernel> loaded_;  ///< Set under the GIL.
};

}  // namespace ferrule::python
