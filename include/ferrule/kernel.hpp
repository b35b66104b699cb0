// Compiled composite kernels for C++: <ferrule/kernel.h> with ownership and exceptions.
//
// Bad input throws ferrule::Error. Any number of threads may use one Kernel at once.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ferrule/kernel.h"
#include "ferrule/runtime.hpp"

namespace ferrule {

// The compiler has a Kernel of its own, and the two may meet in one program.
inline namespace loaded {

class Kernel {
 public:
  static Kernel load(const std::filesystem::path& path, const LoadOptions& options = {}) {
    const FerruleLoadOptions c_options = detail::to_c(options);
    FerruleKernel* kernel = nullptr;
    detail::check(ferrule_kernel_load(path.c_str(), &c_options, &kernel));
    return Kernel(kernel);
  }

  /// Loads from memory, which is copied.
  static Kernel load_bytes(std::span<const std::byte> bytes, const LoadOptions& options = {}) {
    const FerruleLoadOptions c_options = detail::to_c(options);
    FerruleKernel* kernel = nullptr;
    detail::check(ferrule_kernel_load_bytes(bytes.data(), bytes.size(), &c_options, &kernel));
    return Kernel(kernel);
  }

  std::string_view name() const { return ferrule_kernel_name(get()); }
  std::vector<TensorInfo> inputs() const { return detail::list(get(), ferrule_kernel_input); }
  std::vector<TensorInfo> outputs() const { return detail::list(get(), ferrule_kernel_output); }
  int threads() const { return ferrule_kernel_threads(get()); }
  /// Its GPU, or else the CPU.
  DLDevice device() const { return ferrule_kernel_device(get()); }

  /// Returns the outputs, and updates the assigned inputs in place.
  std::vector<Tensor> run(const Inputs& inputs) const {
    const size_t count = ferrule_kernel_output_count(get());
    return detail::take_tensors(count, [&](DLManagedTensor** outputs) {
      return ferrule_kernel_run(get(), inputs.names(), inputs.tensors().data(),
                                inputs.tensors().size(), outputs, count);
    });
  }

  /// Writes into the caller's tensors, which must be compact and overlap nothing else.
  void run_into(const Inputs& inputs, std::span<const DLTensor> outputs) const {
    detail::check(ferrule_kernel_run_into(get(), inputs.names(), inputs.tensors().data(),
                                          inputs.tensors().size(), outputs.data(), outputs.size()));
  }

  /// The artifact as it was loaded, valid as long as the kernel.
  std::span<const std::byte> bytes() const {
    size_t size = 0;
    const void* data = ferrule_kernel_bytes(get(), &size);
    return {static_cast<const std::byte*>(data), size};
  }

  const FerruleKernel* get() const { return kernel_.get(); }

 private:
  explicit Kernel(FerruleKernel* kernel) : kernel_(kernel) {}

  std::unique_ptr<FerruleKernel, detail::Deleter<ferrule_kernel_free>> kernel_;
};

}  // namespace loaded
}  // namespace ferrule
