#include "python/bindings/gpu_array.hpp"

#include <fmt/core.h>

#include <charconv>
#include <utility>

#include "python/bindings/gil.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

constexpr const char* kCapsuleName = "dltensor";

/// DLPack's stream for a consumer that sees to the order itself.
constexpr int kNoOrdering = -1;

/// CUDA's handle for a different stream in each thread.
constexpr uintptr_t kPerThreadStream = 2;

/// The list is a copy, since other threads run meanwhile.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
void wait_for(std::vector<std::shared_ptr<const Milestone>> ends, DLDevice device) {
  const WithoutGil unlocked;
  const UseStream none(GpuDevice(device), nullptr);
  for (const auto& end : ends) end->event.await();
}

/// A consumer renames the capsule when it takes the tensor over.
nb::object capsule_of(const std::shared_ptr<const Tensor>& tensor) {
  struct Export : DLManagedTensor {
    std::shared_ptr<const Tensor> owner;
  };
  const auto release = [](DLManagedTensor* self) { delete static_cast<Export*>(self); };
  Tensor exported(new Export{{tensor->dlpack(), nullptr, release}, tensor});
  PyObject* capsule =
      PyCapsule_New(const_cast<DLTensor*>(&exported.dlpack()), kCapsuleName, [](PyObject* self) {
        if (PyCapsule_IsValid(self, kCapsuleName) != 0)
          ferrule_tensor_free(
              static_cast<DLManagedTensor*>(PyCapsule_GetPointer(self, kCapsuleName)));
      });
  if (capsule == nullptr) throw nb::python_error();
  exported.release();
  return nb::steal(capsule);
}

}  // namespace

DLDevice to_gpu_device(nb::handle value) {
  const std::string name = to_text(value, "the device");
  const std::string_view type = std::string_view(name).substr(0, name.find(':'));
  DLDevice device{type == "cuda" ? kDLCUDA : kDLOpenCL, FERRULE_DEFAULT_GPU};
  bool is_valid = type == "cuda" || type == "opencl";
  if (is_valid && type.size() < name.size()) {
    const char* end = name.data() + name.size();
    const auto [rest, error] = std::from_chars(&name[type.size() + 1], end, device.device_id);
    is_valid = error == std::errc() && rest == end && device.device_id >= 0;
  }
  if (!is_valid) {
    throw Error(fmt::format(
        "the device must be 'cuda' or 'opencl', or one of them such as 'cuda:1', not '{}'", name));
  }
  return device;
}

std::string device_name(DLDevice device) {
  if (!is_gpu(device)) return "cpu";
  return fmt::format("{}:{}", device.device_type == kDLCUDA ? "cuda" : "opencl", device.device_id);
}

void* to_stream(nb::handle value, const GpuDevice& gpu) {
  const int64_t handle = value.is_none() ? 0 : to_int64(value, "the stream");
  if (handle < 0) throw Error(fmt::format("the stream must be a handle, not {}", handle));
  if (handle == 0) return gpu.default_stream();
  void* stream = reinterpret_cast<void*>(handle);
  const UseStream checked(gpu, stream);  // Before another library is given it.
  return stream;
}

GpuArray::GpuArray(Tensor tensor, std::shared_ptr<const Milestone> ready)
    : tensor_(std::make_shared<const Tensor>(std::move(tensor))), ready_(std::move(ready)) {}

GpuArray GpuArray::share(nb::handle array) {
  Tensor tensor = lend(to_array(array, "argument", "array"));
  if (!is_gpu(tensor.device())) throw Error("the array is not on a GPU");
  return GpuArray(std::move(tensor));
}

GpuArray GpuArray::copy_of(nb::handle array, nb::handle device) {
  const DLDevice target = to_gpu_device(device);
  const BorrowedArray source = to_array(array, "argument", "array");
  const WithoutGil unlocked;
  return GpuArray(copy_to(view_of(source), target));
}

void GpuArray::hold_back(void* stream, bool is_written) const {
  const auto await = [&](const Milestone& end) {
    const GpuDevice gpu(view().device);
    // Equal handles of any other stream may be of different threads, or of one that has gone.
    if (stream == end.stream && stream == gpu.default_stream()) return;
    const UseStream use(gpu, stream);
    end.event.await();
  };
  if (ready_ != nullptr) await(*ready_);
  if (!is_written) return;
  for (const auto& read : reads_) await(*read);
}

void GpuArray::note_call(std::shared_ptr<const Milestone> end, bool is_written) {
  if (is_written) {
    ready_ = std::move(end);
    reads_.clear();
    return;
  }
  const bool is_one_stream = reinterpret_cast<uintptr_t>(end->stream) != kPerThreadStream;
  std::erase_if(reads_, [&](const auto& read) {
    return (is_one_stream && read->stream == end->stream) || read->event.has_passed();
  });
  reads_.push_back(std::move(end));
}

void GpuArray::wait() const {
  if (ready_ != nullptr) wait_for({ready_}, view().device);
}

void GpuArray::wait_for_readers() const {
  wait();
  if (!reads_.empty()) wait_for(reads_, view().device);
}

nb::object GpuArray::numpy() const {
  wait();
  return from_tensor([&] {
    const WithoutGil unlocked;
    return to_host(*tensor_);
  }());
}

void GpuArray::copy_from(nb::handle array) const {
  const BorrowedArray source = to_array(array, "argument", "array");
  wait_for_readers();
  const WithoutGil unlocked;
  copy_into(view_of(source), view());
}

nb::object GpuArray::to_dlpack(nb::handle stream, nb::handle max_version, nb::handle device,
                               nb::handle copy) const {
  if (is_narrower_than_a_byte(view().dtype))
    throw nb::buffer_error("DLPack packs elements of fewer than 8 bits, and Ferrule does not");
  const DLDevice own = view().device;
  if (!device.is_none() && !device.equal(to_pair(own))) {
    if (copy.is(nb::bool_(false)) || !device.equal(to_pair({kDLCPU, 0}))) {
      throw nb::buffer_error(
          fmt::format("the array is on {}, and can only be copied to the host", device_name(own))
              .c_str());
    }
    return numpy().attr("__dlpack__")("max_version"_a = max_version);
  }
  if (copy.is(nb::bool_(true))) {
    wait();
    return GpuArray(copy_to(view(), own)).to_dlpack(stream, max_version, nb::none(), nb::none());
  }
  // DLPack has no way to name an OpenCL queue, so a consumer that names none may use any.
  if (stream.is_none() && own.device_type == kDLOpenCL) {
    wait_for_readers();
  } else if (!stream.equal(nb::int_(kNoOrdering))) {
    const GpuDevice gpu(own);
    void* consumer = to_stream(stream, gpu);
    hold_back(consumer, true);
    const UseStream use(gpu, consumer);
    detail::check(ferrule_tensor_note_use(&view()));
  }
  return capsule_of(tensor_);
}

nb::object from_any_tensor(Tensor tensor) {
  if (is_gpu(tensor.device())) return nb::cast(GpuArray(std::move(tensor)));
  return from_tensor(std::move(tensor));
}

}  // namespace ferrule::python
