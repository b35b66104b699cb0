// One call of a model or a kernel, as far as it concerns a GPU: which stream it goes to, and what
// must outlast its work there. All of this needs the GIL, unless it says otherwise.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "python/bindings/gpu_array.hpp"

namespace ferrule::python {

/// A call with a stream, or with any tensor on the GPU, is queued: on that stream, or else on the
/// default one. Any other call waits for the GPU, as the C API's do.
class GpuCall {
 public:
  /// `device` is the model's. For the CPU this does nothing, and `stream` must be None.
  GpuCall(DLDevice device, nb::handle stream);

  /// Nothing unless the model and the array are both on GPUs. The stream waits for its producer.
  std::optional<DLTensor> borrow(nb::handle array, std::string_view role, std::string_view name,
                                 bool is_written) {
    return gpu_ ? borrow_on_gpu(array, role, name, is_written) : std::nullopt;
  }

  /// The runtime is called while the result lives. It does not need the GIL.
  std::optional<UseStream> use_stream() const {
    return is_queued_ ? std::make_optional<UseStream>(*gpu_, stream_) : std::nullopt;
  }

  /// Follows a call that has succeeded.
  void finish();

  /// A GpuArray or a NumPy array, after finish().
  nb::object from_result(Tensor result) const;

 private:
  std::optional<DLTensor> borrow_on_gpu(nb::handle array, std::string_view role,
                                        std::string_view name, bool is_written);

  std::optional<GpuDevice> gpu_;
  void* stream_ = nullptr;
  bool has_callers_stream_;
  bool is_queued_ = false;
  bool must_wait_ = false;
  std::vector<BorrowedArray> foreign_;            ///< Other libraries' arrays.
  std::vector<std::pair<nb::object, bool>> own_;  ///< GpuArrays, and whether each is written.
  std::shared_ptr<const Milestone> end_;
};

/// Waits for the calls that have been queued on any GPU, and lets go of their arguments.
void synchronize();

}  // namespace ferrule::python
