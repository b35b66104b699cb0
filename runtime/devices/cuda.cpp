// A Device through CUDA's driver. It works in the primary context, which is the one that CUDA's
// runtime uses, so other libraries' memory and streams are valid in it.
#include <algorithm>
#include <climits>
#include <utility>

#include "runtime/devices/cuda_api.hpp"
#include "runtime/devices/device.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime::devices {
namespace {

using namespace cuda;

/// Makes a context the thread's for as long as it lives, and then puts the caller's back.
class Current {
 public:
  explicit Current(Context context) { check(api().CtxPushCurrent(context), "use the GPU"); }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    Context ours = nullptr;
    api().CtxPopCurrent(&ours);
  }
};

/// Nothing can be done about a failure to release, as when the process is ending.
template <class Object, class Release>
Handle own_in(Context context, Object* object, Release release) {
  return own(object, [context, release](Object* it) {
    const bool is_pushed = api().CtxPushCurrent(context) == kSuccess;
    release(it);
    Context ours = nullptr;
    if (is_pushed) api().CtxPopCurrent(&ours);
  });
}

Stream stream_of(void* stream) { return static_cast<Stream>(stream); }

Pointer pointer_to(Address address) {
  return reinterpret_cast<uintptr_t>(address.buffer) + address.offset;
}

/// A launch as the driver takes it. It is valid until the thread's next, and as long as `launch`.
KernelNode node_for(const Launch& launch) {
  if (launch.blocks > INT_MAX)
    refuse("it needs ", launch.blocks, " blocks, which is more than CUDA has; use smaller inputs");
  thread_local std::vector<Pointer> pointers;
  thread_local std::vector<const void*> parameters;
  pointers.clear();
  parameters.clear();
  for (const Address buffer : launch.buffers) pointers.push_back(pointer_to(buffer));
  for (const Pointer& pointer : pointers) parameters.push_back(&pointer);
  for (const uint64_t& word : launch.words) parameters.push_back(&word);
  if (launch.complaint_number != 0) parameters.push_back(&launch.complaint_number);
  return {.function = static_cast<Function>(launch.function),
          .grid = {static_cast<unsigned>(launch.blocks), 1, 1},
          .block = {launch.threads, 1, 1},
          .parameters = const_cast<void**>(parameters.data())};
}

class CudaEvent final : public devices::Event {
 public:
  CudaEvent(Context context, unsigned flags) : context_(context) {
    const Current current(context_);
    check(api().EventCreate(&event_, flags), "make an event");
    owner_ = own_in(context_, event_, api().EventDestroy);
  }

  void record(void* stream) override {
    const Current current(context_);
    check(api().EventRecord(event_, stream_of(stream)), "mark a stream");
  }

  /// Work that has failed is over too.
  bool has_passed() const override {
    const Current current(context_);
    return api().EventQuery(event_) != kNotReady;
  }

  void wait() const override {
    const Current current(context_);
    check(api().EventSynchronize(event_), "finish its work");
  }

  void hold_back(void* stream) const override {
    const Current current(context_);
    check(api().StreamWaitEvent(stream_of(stream), event_, 0), "order two streams");
  }

  int64_t nanoseconds_since(const CudaEvent& earlier) const {
    const Current current(context_);
    float milliseconds = 0;
    check(api().EventElapsedTime(&milliseconds, earlier.event_, event_), "time a kernel");
    return static_cast<int64_t>(milliseconds * 1e6);
  }

 private:
  Context context_;
  cuda::Event event_ = nullptr;
  Handle owner_;
};

/// It is built node by node. Capturing a stream would fail any other thread that meanwhile waits
/// for the device.
class CudaGraph final : public LaunchGraph {
 public:
  CudaGraph(Context context, std::span<const Launch> launches)
      : context_(context), nodes_(launches.size()) {
    constexpr const char* kAction = "make a graph";
    const Current current(context_);
    Graph graph = nullptr;
    check(api().GraphCreate(&graph, 0), kAction);
    graph_ = own_in(context_, graph, api().GraphDestroy);
    for (size_t i = 0; i < launches.size(); ++i) {
      const KernelNode node = node_for(launches[i]);
      const GraphNode* before = i > 0 ? &nodes_[i - 1] : nullptr;
      check(api().GraphAddKernelNode(&nodes_[i], graph, before, i > 0 ? 1 : 0, &node), kAction);
    }
    check(api().GraphInstantiateWithFlags(&instance_, graph, 0), kAction);
    instance_owner_ = own_in(context_, instance_, api().GraphExecDestroy);
  }

  void replace(size_t position, const Launch& launch) override {
    const Current current(context_);
    const KernelNode node = node_for(launch);
    check(api().GraphExecKernelNodeSetParams(instance_, nodes_[position], &node), "update a graph");
  }

  void launch(void* stream) override {
    const Current current(context_);
    check(api().GraphLaunch(instance_, stream_of(stream)), "launch a graph");
  }

 private:
  Context context_;
  Handle graph_;  ///< It owns the nodes, which name the instance's.
  std::vector<GraphNode> nodes_;
  GraphInstance instance_ = nullptr;
  Handle instance_owner_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, const DeviceInfo& info)
      : name_(text("cuda:", ordinal, " (", info.name, ")")),
        ordinal_(ordinal),
        architecture_(info.architecture) {
    check(api().DevicePrimaryCtxRetain(&context_, info.handle), "open the GPU");
  }

  void* context() const override { return context_; }

  void require(int architecture) const override {
    if (architecture <= architecture_) return;
    refuse("it needs a GPU of sm_", architecture, " or later, but ", name_, " is sm_",
           architecture_, "; compile it with the target cuda:sm_", architecture_);
  }

  Handle allocate(uint64_t bytes) override {
    const Current current(context_);
    Pointer pointer = 0;
    const Status status = api().MemAlloc(&pointer, bytes);
    if (status == kOutOfMemory) return nullptr;
    check(status, "allocate memory");
    return own_in(context_, reinterpret_cast<void*>(pointer), [](void* memory) {
      api().CtxSynchronize();
      api().MemFree(pointer_to({memory}));
    });
  }

  std::string memory_text() const override {
    const Current current(context_);
    size_t free = 0;
    size_t total = 0;
    check(api().MemGetInfo(&free, &total), "allocate memory");
    return text(name_, " has ", free, " of its ", total, " bytes free");
  }

  /// A kernel that touched anything else would leave CUDA useless to the whole process.
  const char* check_memory(Address address, uint64_t /*bytes*/) const override {
    const Current current(context_);
    int owner = -1;
    if (api().PointerGetAttribute(&owner, kPointerDevice, pointer_to(address)) != kSuccess)
      return "is not in memory that CUDA knows of";
    return owner != ordinal_ ? "is in the memory of another GPU than it says" : nullptr;
  }

  void* default_stream() const override { return reinterpret_cast<void*>(kLegacyStream); }

  Handle make_stream() override {
    const Current current(context_);
    Stream stream = nullptr;
    check(api().StreamCreate(&stream, kFollowsLegacyStream), "make a stream");
    return own_in(context_, stream, api().StreamDestroy);
  }

  void check_stream(void* stream) const override {
    const auto number = reinterpret_cast<uintptr_t>(stream);
    if (number == kLegacyStream || number == kPerThreadStream) return;
    if (is_too_small_for_handle(stream)) refuse("the stream must be a CUstream, not ", number);
    const Current current(context_);
    Context owner = nullptr;
    check(api().StreamGetCtx(stream_of(stream), &owner), "use the stream");
    if (owner != context_) refuse("the stream is not in the primary context of ", name_);
  }

  /// The flag that the stream was made with sees to it.
  void follow_default_stream(void* /*stream*/) override {}

  const void* identify(void* stream) const override {
    thread_local const char this_thread = 0;
    return reinterpret_cast<uintptr_t>(stream) == kPerThreadStream
               ? static_cast<const void*>(&this_thread)
               : stream;
  }

  std::unique_ptr<devices::Event> make_event() override {
    return std::make_unique<CudaEvent>(context_, kUntimedEvent);
  }

  void wait(void* stream) override {
    const Current current(context_);
    check(api().StreamSynchronize(stream_of(stream)), "finish its work");
  }

  void upload(void* stream, const void* from, Address to, uint64_t bytes) override {
    const Current current(context_);
    check(api().MemcpyHtoDAsync(pointer_to(to), from, bytes, stream_of(stream)), "copy to the GPU");
    check(api().StreamSynchronize(stream_of(stream)), "finish its work");
  }

  void download(void* stream, Address from, void* to, uint64_t bytes) override {
    const Current current(context_);
    check(api().MemcpyDtoHAsync(to, pointer_to(from), bytes, stream_of(stream)),
          "copy from the GPU");
    check(api().StreamSynchronize(stream_of(stream)), "finish its work");
  }

  void copy(void* stream, Address from, Address to, uint64_t bytes) override {
    const Current current(context_);
    check(api().MemcpyDtoDAsync(pointer_to(to), pointer_to(from), bytes, stream_of(stream)),
          "copy within the GPU");
  }

  Handle allocate_pinned(uint64_t bytes) override {
    const Current current(context_);
    void* memory = nullptr;
    if (api().MemAllocHost(&memory, bytes) != kSuccess) return nullptr;
    return own_in(context_, memory, api().MemFreeHost);
  }

  void start_upload(void* stream, const void* from, Address to, uint64_t bytes) override {
    const Current current(context_);
    check(api().MemcpyHtoDAsync(pointer_to(to), from, bytes, stream_of(stream)), "copy to the GPU");
  }

  devices::Module load(const formats::DeviceProgram& program) override {
    const Current current(context_);
    cuda::Module loaded = load_code(program);
    devices::Module module{own_in(context_, loaded, api().ModuleUnload)};
    for (const formats::DeviceProgram::Entry& entry : program.entries) {
      Function function = nullptr;
      check(api().ModuleGetFunction(&function, loaded, std::string(entry.name).c_str()),
            "find a kernel in its module");
      module.functions.emplace_back(module.program, function);
    }
    return module;
  }

  void launch(void* stream, const Launch& launch) override {
    const Current current(context_);
    const KernelNode node = node_for(launch);
    check(api().LaunchKernel(node.function, node.grid[0], 1, 1, node.block[0], 1, 1, 0,
                             stream_of(stream), node.parameters, nullptr),
          "launch a kernel");
  }

  int64_t time(void* stream, const Launch& timed) override {
    CudaEvent start(context_, kTimedEvent);
    CudaEvent end(context_, kTimedEvent);
    start.record(stream);
    launch(stream, timed);
    end.record(stream);
    end.wait();
    return end.nanoseconds_since(start);
  }

  bool has_graphs() const override { return true; }

  std::unique_ptr<LaunchGraph> make_graph(std::span<const Launch> launches) override {
    return std::make_unique<CudaGraph>(context_, launches);
  }

 private:
  /// A cubin runs on later GPUs of its own major version. The driver compiles PTX for any other.
  cuda::Module load_code(const formats::DeviceProgram& program) const {
    if (!program.images.empty()) require(static_cast<int>(program.images.front().architecture));
    const void* code = program.text.data();
    for (const auto& [architecture, cubin] : program.images) {
      if (architecture / 10 == architecture_ / 10 && architecture <= architecture_)
        code = cubin.data();
    }
    cuda::Module module = nullptr;
    const Status status = api().ModuleLoadData(&module, code);
    if (status == kInvalidImage || status == kNoBinary || status == kInvalidPtx ||
        status == kUnsupportedPtx) {
      int version = 0;
      api().DriverGetVersion(&version);
      refuse("the driver of ", name_, ", which is for CUDA ", version / 1000, ".",
             version % 1000 / 10, ", cannot load its code (error ", status,
             "); update the driver, ",
             "or compile with an NVRTC that is no newer and the target cuda:sm_", architecture_);
    }
    check(status, "load a kernel");
    return module;
  }

  std::string name_;
  int ordinal_;
  int architecture_;
  Context context_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> open_cuda(int ordinal) {
  return std::make_unique<CudaDevice>(ordinal, describe(ordinal));
}

}  // namespace ferrule::runtime::devices
