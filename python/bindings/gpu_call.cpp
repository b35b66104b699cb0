#include "python/bindings/gpu_call.hpp"

#include <fmt/core.h>

#include <deque>
#include <utility>

#include "python/bindings/gil.hpp"

namespace ferrule::python {
namespace {

/// A call that the GPU may not have finished, with the arrays that it needs until then.
struct Pending {
  std::shared_ptr<const Milestone> end;
  std::vector<BorrowedArray> arrays;
};

/// Oldest first. It is never destroyed, since that would be after the interpreter.
std::deque<Pending>& pending_calls() {
  static auto& calls = *new std::deque<Pending>;
  return calls;
}

/// Letting go of an array may run any Python, so its call leaves the list first.
void forget_finished_calls() {
  std::deque<Pending>& calls = pending_calls();
  while (!calls.empty() && calls.front().end->event.has_passed()) {
    const Pending finished = std::move(calls.front());
    calls.pop_front();
  }
}

void wait_for(const Milestone& end) {
  const WithoutGil unlocked;
  end.event.await();
}

std::optional<DLDevice> device_of(nb::handle array) {
  if (!nb::hasattr(array, "__dlpack_device__") || !nb::hasattr(array, "__dlpack__")) return {};
  const nb::object pair = array.attr("__dlpack_device__")();
  return DLDevice{static_cast<DLDeviceType>(nb::cast<int>(nb::int_(pair[0]))),
                  nb::cast<int>(nb::int_(pair[1]))};
}

}  // namespace

GpuCall::GpuCall(DLDevice device, nb::handle stream) : has_callers_stream_(!stream.is_none()) {
  if (!is_gpu(device)) {
    if (has_callers_stream_) throw Error("a stream is for a GPU, but this runs on the CPU");
    return;
  }
  stream_ = to_stream(stream, gpu_.emplace(device));
  is_queued_ = has_callers_stream_;
  forget_finished_calls();
}

std::optional<DLTensor> GpuCall::borrow_on_gpu(nb::handle array, std::string_view role,
                                               std::string_view name, bool is_written) try {
  const GpuArray* own =
      nb::isinstance<GpuArray>(array) ? nb::cast<const GpuArray*>(array) : nullptr;
  const std::optional<DLDevice> device = own != nullptr ? own->view().device : device_of(array);
  if (!device || !is_gpu(*device)) return std::nullopt;
  // The runtime says what is wrong with another GPU's tensor.
  const DLDevice wanted = gpu_->dlpack();
  if (device->device_type != wanted.device_type || device->device_id != wanted.device_id)
    return DLTensor{.device = *device};

  is_queued_ = true;
  if (own != nullptr) {
    own->hold_back(stream_, is_written);
    own_.emplace_back(nb::borrow(array), is_written);
    return own->view();
  }
  // Its owner may go on to read it in any stream, unless the caller has said which.
  must_wait_ |= is_written && !has_callers_stream_;
  const nb::object stream = wanted.device_type == kDLCUDA
                                ? nb::object(nb::int_(reinterpret_cast<uintptr_t>(stream_)))
                                : nb::none();
  const nb::object capsule = export_for_stream(array, stream, role, name, is_written);
  if (!is_written) return view_of(foreign_.emplace_back(to_array(capsule, role, name)));
  nb::ndarray<> writable;
  if (!nb::try_cast(capsule, writable, false))
    throw Error(fmt::format("{} '{}' would be written to, but is read-only", role, name));
  return view_of(foreign_.emplace_back(writable));
} catch (nb::python_error& error) {
  refuse_unshared(error, role, name);
}

void GpuCall::finish() {
  if (!is_queued_) return;
  {
    const UseStream use(*gpu_, stream_);
    end_ = std::make_shared<const Milestone>(Milestone{gpu_->record(), stream_});
  }
  for (const auto& [array, is_written] : own_)
    nb::cast<GpuArray&>(array).note_call(end_, is_written);
  if (must_wait_) return wait_for(*end_);
  pending_calls().push_back({end_, std::move(foreign_)});
}

nb::object GpuCall::from_result(Tensor result) const {
  return is_gpu(result.device()) ? nb::cast(GpuArray(std::move(result), end_))
                                 : from_tensor(std::move(result));
}

void synchronize() {
  std::vector<std::shared_ptr<const Milestone>> ends;
  for (const Pending& call : pending_calls()) ends.push_back(call.end);
  for (const auto& end : ends) wait_for(*end);
  forget_finished_calls();
}

}  // namespace ferrule::python
