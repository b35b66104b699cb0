// A Device through OpenCL.
#include <mutex>
#include <utility>

#include "runtime/devices/device.hpp"
#include "runtime/devices/opencl_api.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime::devices {
namespace {

using namespace opencl;

const char* advice_for(Status status) {
  switch (status) {
    case kAllocationFailure:
    case kOutOfResources:
    case kOutOfHostMemory:
      return "it has run out of memory or of other resources; free some, or use smaller inputs";
    case kInvalidWorkGroupSize:
    case kInvalidWorkItemSize:
      return "the device cannot run so many threads in a group; choose another with "
             "FERRULE_OPENCL_DEVICE, or compile the model for the CPU";
    default: return "if it fails again, check the device and its driver with clinfo";
  }
}

void check(Status status, const char* action) {
  if (status != kSuccess)
    refuse("OpenCL could not ", action, " (error ", status, "); ", advice_for(status));
}

Queue queue_of(void* stream) { return static_cast<Queue>(stream); }
Buffer buffer_of(Address address) { return static_cast<Buffer>(address.buffer); }

class OpenClEvent final : public devices::Event {
 public:
  void record(void* stream) override {
    opencl::Event event = nullptr;
    check(api().EnqueueMarkerWithWaitList(queue_of(stream), 0, nullptr, &event), "mark a queue");
    owner_ = own(event, api().ReleaseEvent);
    event_ = event;
    check(api().Flush(queue_of(stream)), "start its work");
  }

  /// One that has failed has a negative status.
  bool has_passed() const override {
    return query<Status>(api().GetEventInfo, event_, kEventStatus) <= kComplete;
  }

  void wait() const override { check(api().WaitForEvents(1, &event_), "finish its work"); }

  void hold_back(void* stream) const override {
    if (has_passed()) return;
    check(api().EnqueueBarrierWithWaitList(queue_of(stream), 1, &event_, nullptr),
          "order two queues");
  }

 private:
  Handle owner_;
  opencl::Event event_ = nullptr;
};

class OpenClDevice final : public Device {
 public:
  OpenClDevice(int id, const DeviceInfo& info, Handle context)
      : name_(text("opencl:", id, " (", info.name, ")")),
        device_(info.id),
        context_(std::move(context)),
        default_queue_(make_queue(0)) {}

  void* context() const override { return context_.get(); }
  void require(int /*architecture*/) const override {}

  Handle allocate(uint64_t bytes) override {
    Status status = kSuccess;
    Buffer buffer = api().CreateBuffer(native_context(), kReadWrite, bytes, nullptr, &status);
    if (status == kAllocationFailure || status == kOutOfResources || status == kOutOfHostMemory ||
        status == kInvalidBufferSize) {
      return nullptr;
    }
    check(status, "allocate memory");
    return own(buffer, api().ReleaseMemObject);
  }

  std::string memory_text() const override {
    return text(name_, " has ", property(kDeviceMemoryBytes), " bytes, and gives at most ",
                property(kDeviceMaxAllocation), " at once");
  }

  const char* check_memory(Address address, uint64_t bytes) const override {
    const auto ask = api().GetMemObjectInfo;
    if (query<Context>(ask, buffer_of(address), kBufferContext) != context())
      return "is not a buffer of the OpenCL context that Ferrule uses";
    const auto size = query<size_t>(ask, buffer_of(address), kBufferBytes);
    return address.offset > size || bytes > size - address.offset ? "does not fit in its buffer"
                                                                  : nullptr;
  }

  void* default_stream() const override { return default_queue_.get(); }
  Handle make_stream() override { return make_queue(kQueueProfiling); }

  void check_stream(void* stream) const override {
    if (is_too_small_for_handle(stream))
      refuse("the stream must be a cl_command_queue, not ", reinterpret_cast<uintptr_t>(stream));
    const auto ask = api().GetCommandQueueInfo;
    if (query<Context>(ask, queue_of(stream), kQueueContext) != context() ||
        query<DeviceId>(ask, queue_of(stream), kQueueDevice) != device_) {
      refuse("the queue is not for ", name_, " in the OpenCL context that Ferrule uses");
    }
    if ((query<uint64_t>(ask, queue_of(stream), kQueueProperties) & kQueueOutOfOrder) != 0)
      refuse("the queue runs its commands out of order; pass one that keeps their order");
  }

  void follow_default_stream(void* stream) override {
    OpenClEvent event;
    event.record(default_stream());
    event.hold_back(stream);
  }

  const void* identify(void* stream) const override { return stream; }

  std::unique_ptr<devices::Event> make_event() override { return std::make_unique<OpenClEvent>(); }

  void wait(void* stream) override { check(api().Finish(queue_of(stream)), "finish its work"); }

  /// A blocking write may return as soon as it has taken a copy.
  void upload(void* stream, const void* from, Address to, uint64_t bytes) override {
    start_upload(stream, from, to, bytes);
    wait(stream);
  }

  void download(void* stream, Address from, void* to, uint64_t bytes) override {
    check(api().EnqueueReadBuffer(queue_of(stream), buffer_of(from), kBlocking, from.offset, bytes,
                                  to, 0, nullptr, nullptr),
          "copy from the GPU");
  }

  void copy(void* stream, Address from, Address to, uint64_t bytes) override {
    check(api().EnqueueCopyBuffer(queue_of(stream), buffer_of(from), buffer_of(to), from.offset,
                                  to.offset, bytes, 0, nullptr, nullptr),
          "copy within the GPU");
  }

  Handle allocate_pinned(uint64_t /*bytes*/) override { return nullptr; }

  void start_upload(void* stream, const void* from, Address to, uint64_t bytes) override {
    check(api().EnqueueWriteBuffer(queue_of(stream), buffer_of(to), kBlocking, to.offset, bytes,
                                   from, 0, nullptr, nullptr),
          "copy to the GPU");
  }

  Module load(const formats::DeviceProgram& source) override {
    const char* characters = source.text.data();
    Status status = kSuccess;
    Program program =
        api().CreateProgramWithSource(native_context(), 1, &characters, nullptr, &status);
    check(status, "take a program");
    Module module{own(program, api().ReleaseProgram)};
    build(program, source.text);
    for (const formats::DeviceProgram::Entry& entry : source.entries) {
      Kernel kernel = api().CreateKernel(program, std::string(entry.name).c_str(), &status);
      check(status, "find a kernel in its program");
      module.functions.push_back(own(kernel, api().ReleaseKernel));
    }
    return module;
  }

  void launch(void* stream, const Launch& launch) override { enqueue(stream, launch, nullptr); }

  int64_t time(void* stream, const Launch& launch) override {
    opencl::Event event = nullptr;
    enqueue(stream, launch, &event);
    const Handle owner = own(event, api().ReleaseEvent);
    check(api().WaitForEvents(1, &event), "run a kernel");
    const auto ask = api().GetEventProfilingInfo;
    return query<int64_t>(ask, event, kCommandEnd) - query<int64_t>(ask, event, kCommandStart);
  }

  bool has_graphs() const override { return false; }
  std::unique_ptr<LaunchGraph> make_graph(std::span<const Launch> /*launches*/) override {
    return nullptr;
  }

 private:
  Context native_context() const { return static_cast<Context>(context_.get()); }
  uint64_t property(uint32_t key) const {
    return query<uint64_t>(api().GetDeviceInfo, device_, key);
  }

  Handle make_queue(uint64_t properties) const {
    Status status = kSuccess;
    Queue queue = api().CreateCommandQueue(native_context(), device_, properties, &status);
    check(status, "make a queue");
    return own(queue, api().ReleaseCommandQueue);
  }

  /// Warnings are off, so that a log starts with the error.
  void build(Program program, std::string_view source) const {
    const bool rounds = (property(kDeviceSingleConfiguration) & kRoundsDivision) != 0;
    const std::string options =
        text("-cl-std=CL1.2 -w", rounds ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    const Status status =
        api().BuildProgram(program, 1, &device_, options.c_str(), nullptr, nullptr);
    if (status != kBuildFailure) return check(status, "build a program");
    // The prelude, before the first entry, names every type.
    if (property(kDeviceDoubleConfiguration) == 0 &&
        source.find("f64", source.find("\nKERNEL(")) != source.npos) {
      refuse("it computes in float64, as sin, cos and pow do, which ", name_,
             " lacks; place the node on the CPU");
    }
    size_t size = 0;
    api().GetProgramBuildInfo(program, device_, kBuildLog, 0, nullptr, &size);
    std::string log(size, '\0');
    api().GetProgramBuildInfo(program, device_, kBuildLog, size, log.data(), nullptr);
    refuse(name_, " cannot build it; update its driver, or place the node on the CPU. The log:\n",
           log.c_str());
  }

  void enqueue(void* stream, const Launch& launch, opencl::Event* event) {
    auto* kernel = static_cast<Kernel>(launch.function);
    uint32_t position = 0;
    const auto pass = [&](const auto& value) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles.
      check(api().SetKernelArg(kernel, position++, sizeof(value), static_cast<const void*>(&value)),
            "pass an argument to a kernel");
    };
    const size_t group = launch.threads;
    const size_t grid = launch.blocks * group;
    const std::scoped_lock lock(arguments_mutex_);
    for (const auto& [buffer, offset] : launch.buffers) {
      pass(buffer);
      pass(offset);
    }
    for (const uint64_t word : launch.words) pass(word);
    if (launch.complaint_number != 0) pass(launch.complaint_number);
    check(api().EnqueueNDRangeKernel(queue_of(stream), kernel, 1, nullptr, &grid, &group, 0,
                                     nullptr, event),
          "launch a kernel");
  }

  std::string name_;
  DeviceId device_;
  Handle context_;
  Handle default_queue_;
  std::mutex arguments_mutex_;  ///< A kernel holds its arguments, and threads share it.
};

std::vector<DeviceInfo> installed_devices() {
  std::vector<DeviceInfo> devices = list_devices();
  if (devices.empty()) {
    refuse("OpenCL finds no device; install your GPU's OpenCL driver, or PoCL to run on the CPU, ",
           "or compile the model for the CPU");
  }
  return devices;
}

}  // namespace

int default_opencl_id() {
  return static_cast<int>(preferred_device(installed_devices()).value_or(0));
}

int opencl_device_count() { return static_cast<int>(list_devices().size()); }

std::unique_ptr<Device> open_opencl(int id) {
  const std::vector<DeviceInfo> devices = installed_devices();
  if (id < 0 || id >= std::ssize(devices))
    refuse("there is no opencl:", id, "; this machine has ", devices_text(devices));
  Status status = kSuccess;
  Context context = api().CreateContext(nullptr, 1, &devices[id].id, nullptr, nullptr, &status);
  check(status, "open the device");
  return std::make_unique<OpenClDevice>(id, devices[id], own(context, api().ReleaseContext));
}

std::unique_ptr<Device> adopt_opencl(int id, void* context, void* device) {
  check(api().RetainContext(static_cast<Context>(context)), "share the context");
  Handle shared = own(static_cast<Context>(context), api().ReleaseContext);
  return std::make_unique<OpenClDevice>(id, describe(static_cast<DeviceId>(device)),
                                        std::move(shared));
}

}  // namespace ferrule::runtime::devices
