#include "tests/devices/mocks/cuda.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

using namespace ferrule::runtime::devices::cuda;
using ferrule::test::mock::controls;

namespace {

/// A stream's work, which outlives it.
struct Timeline {
  std::deque<std::function<void()>> work;
  size_t done = 0;

  void run_until(size_t count) {
    while (done < count) {
      const std::function<void()> next = std::move(work.front());
      work.pop_front();
      ++done;
      next();
    }
  }
};

struct Point {
  std::shared_ptr<Timeline> timeline;
  size_t count = 0;

  bool has_passed() const { return !timeline || timeline->done >= count; }
  void reach() const {
    if (timeline) timeline->run_until(count);
  }
};

struct Call {
  Function function;
  size_t threads;
  std::vector<uint64_t> words;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these names are CUDA's.
struct CUstream_st {
  Context context;
  bool follows_legacy = false;
  std::shared_ptr<Timeline> timeline = std::make_shared<Timeline>();

  Point end() const { return {timeline, timeline->done + timeline->work.size()}; }
};

struct CUctx_st {
  CUstream_st legacy{this};
  std::vector<Stream> streams;
  std::vector<std::shared_ptr<Timeline>> timelines{legacy.timeline};
};

struct CUevent_st {
  Point point;
  std::shared_ptr<int64_t> time = std::make_shared<int64_t>();
};

struct CUfunc_st {
  size_t words;  ///< Its parameters. If it has a complaint, the last is 32 bits.
  bool has_complaint;
  void (*run)(size_t threads, const uint64_t* words);
  std::shared_ptr<bool> is_loaded;
};

struct CUmod_st {
  std::shared_ptr<bool> is_loaded = std::make_shared<bool>(true);
};

struct CUgraph_st {
  std::vector<Call> calls;
};

struct CUgraphExec_st : CUgraph_st {};
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr Status kInvalidValue = 1;
constexpr Status kInvalidContext = 201;
constexpr Status kNotFound = 500;
constexpr Status kUnknown = 999;

struct Block {
  std::vector<std::byte> bytes;
  int device;
};

std::recursive_mutex mutex;
std::array<CUctx_st, 8> contexts;
thread_local std::vector<Context> pushed;
std::map<Pointer, Block> blocks;
Pointer next_address = Pointer{1} << 62;
std::deque<CUfunc_st> functions;
int64_t clock_ns = 0;

Status misuse(std::string what, Status status = kInvalidValue) {
  controls().misuses.push_back(std::move(what));
  return status;
}

template <class Body>
Status locked(const Body& body) {
  const std::scoped_lock lock(mutex);
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return kSuccess;
  } else {
    return body();
  }
}

template <class Body>
Status fallible(const Body& body) {
  return locked([&] {
    int& remaining = controls().calls_until_failure;
    const bool fails = remaining == 1;
    if (remaining > 0) --remaining;
    return fails ? kUnknown : locked(body);
  });
}

template <class Body>
Status in_context(const Body& body) {
  return fallible(
      [&] { return pushed.empty() ? misuse("no context", kInvalidContext) : locked(body); });
}

template <class Object>
Object* make(Object object = {}) {
  ++controls().objects;
  return new Object(std::move(object));
}

template <class Object>
void destroy(Object* object) {
  --controls().objects;
  delete object;
}

const std::pair<const Pointer, Block>* block_at(Pointer address, size_t bytes) {
  const auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return nullptr;
  const auto& found = *std::prev(after);
  return address + bytes <= found.first + found.second.bytes.size() ? &found : nullptr;
}

/// Stray accesses go to memory that nothing reads.
template <class Element = std::byte>
Element* memory(Pointer address, size_t count) {
  static std::vector<Element> nowhere;
  if (const auto* found = block_at(address, count * sizeof(Element))) {
    auto* start = const_cast<std::byte*>(found->second.bytes.data());
    return reinterpret_cast<Element*>(start + (address - found->first));
  }
  if (count > 0) misuse("an access outside any block");
  nowhere.resize(std::max(nowhere.size(), count));
  return nowhere.data();
}

// The kernels of mocks/kernels.cpp. Each has a thread for each element.

void add(size_t threads, const uint64_t* words) {
  const size_t count = std::min<size_t>(threads, words[3]);
  const float* a = memory<float>(words[0], count);
  const float* b = memory<float>(words[1], count);
  std::transform(a, a + count, b, memory<float>(words[2], count), std::plus());
}

void take(size_t threads, const uint64_t* words) {
  const size_t count = std::min<size_t>(threads, words[3]);
  const float* scale = memory<float>(words[5], 1);
  for (size_t i = 0; i < count; ++i) {
    const float index = memory<float>(words[1], count)[i];
    auto* complaint = memory<uint32_t>(words[6], 1);
    const bool is_valid = index >= 0 && index < static_cast<float>(words[4]);
    if (!is_valid && *complaint == 0) *complaint = words[7] + (index < 0 ? 0 : 1);
    const size_t position = is_valid ? static_cast<size_t>(index) : 0;
    memory<float>(words[2], count)[i] = *scale * memory<float>(words[0], words[4])[position];
  }
}

/// The runtime's own.
void strided_copy(size_t threads, const uint64_t* words) {
  const uint64_t unit = words[3];
  for (size_t thread = 0; thread < std::min<size_t>(threads, words[2]); ++thread) {
    Pointer from = words[0];
    Pointer to = words[1];
    size_t rest = thread;
    for (const uint64_t* axis = words + 4; axis < words + 16; rest /= axis[0], axis += 3) {
      from += rest % axis[0] * axis[1];
      to += rest % axis[0] * axis[2];
    }
    if ((from | to) % unit != 0) misuse("a misaligned access");
    std::memcpy(memory(to, unit), memory(from, unit), unit);
  }
}

/// Those that the compiler has generated do nothing.
CUfunc_st function_named(std::string_view name) {
  if (name == "add") return {4, false, add};
  if (name == "strided_copy") return {16, false, strided_copy};
  if (name == "take") return {8, true, take};
  return {0, false, [](size_t /*threads*/, const uint64_t* /*words*/) {}};
}

CUstream_st& stream_of(Stream stream) {
  return reinterpret_cast<uintptr_t>(stream) <= kPerThreadStream ? pushed.back()->legacy : *stream;
}

/// The legacy stream and those that follow it each wait for the others.
void queue(Stream handle, std::function<void()> work) {
  CUstream_st& stream = stream_of(handle);
  if (stream.context != pushed.back()) misuse("a stream of another context");
  std::vector<Point> before;
  if (stream.follows_legacy) before.push_back(stream.context->legacy.end());
  for (Stream other : stream.context->streams) {
    if (&stream == &stream.context->legacy && other->follows_legacy) before.push_back(other->end());
  }
  ++controls().queued;
  stream.timeline->work.emplace_back([before, work = std::move(work)] {
    for (const Point& point : before) point.reach();
    --controls().queued;
    work();
  });
}

void drain(CUctx_st& context) {
  for (const auto& timeline : context.timelines)
    timeline->run_until(timeline->done + timeline->work.size());
}

Stream new_stream(Context context, bool follows_legacy) {
  Stream stream = make(CUstream_st{context, follows_legacy});
  context->timelines.push_back(stream->timeline);
  return context->streams.emplace_back(stream);
}

void destroy_stream(Stream stream) {
  std::erase(stream->context->streams, stream);
  destroy(stream);
}

Call call_of(const KernelNode& node) {
  Call call{node.function, size_t{node.grid[0]} * node.block[0]};
  for (size_t i = 0; i < node.function->words; ++i) {
    const bool is_short = node.function->has_complaint && i + 1 == node.function->words;
    std::memcpy(&call.words.emplace_back(), node.parameters[i], is_short ? 4 : 8);
  }
  return call;
}

void queue(Stream stream, const Call& call) {
  queue(stream, [call] {
    if (!*call.function->is_loaded) misuse("a kernel whose module is gone");
    call.function->run(call.threads, call.words.data());
    clock_ns += ferrule::test::mock::kKernelNanoseconds;
  });
}

}  // namespace

namespace ferrule::test::mock {

Controls& controls() {
  static Controls& instance = *new Controls;
  return instance;
}

void* make_stream(int device) { return new_stream(&contexts.at(device), false); }

void finish_stream(void* stream) {
  static_cast<Stream>(stream)->end().reach();
  destroy_stream(static_cast<Stream>(stream));
}

size_t context_depth() { return pushed.size(); }

}  // namespace ferrule::test::mock

#pragma GCC visibility push(default)
extern "C" {

// For Python's tests.
void* mock_make_stream() { return ferrule::test::mock::make_stream(); }
void mock_finish_stream(void* stream) { ferrule::test::mock::finish_stream(stream); }
int mock_kernels_run() { return clock_ns / ferrule::test::mock::kKernelNanoseconds; }

Status cuInit(unsigned /*flags*/) {
  return fallible([] { return controls().start_status; });
}

Status cuDriverGetVersion(int* version) {
  return fallible([&] { *version = 12020; });
}

Status cuGetErrorString(Status /*status*/, const char** text) {
  return locked([&] { *text = "the mock says so"; });
}

Status cuDeviceGetCount(int* count) {
  return fallible([&] { *count = static_cast<int>(controls().architectures.size()); });
}

Status cuDeviceGet(int* device, int ordinal) {
  return fallible([&] { *device = ordinal; });
}

Status cuDeviceGetName(char* name, int room, int /*device*/) {
  return fallible([&] { std::strncpy(name, "Mock", room); });
}

Status cuDeviceGetAttribute(int* value, int attribute, int device) {
  const int architecture = controls().architectures.at(device);
  return fallible(
      [&] { *value = attribute == kMajorVersion ? architecture / 10 : architecture % 10; });
}

Status cuDevicePrimaryCtxRetain(Context* context, int device) {
  return fallible([&] { *context = &contexts.at(device); });
}

Status cuCtxPushCurrent_v2(Context context) {
  return fallible([&] { pushed.push_back(context); });
}

Status cuCtxPopCurrent_v2(Context* context) {
  return locked([&] {
    if (pushed.empty()) return misuse("the caller's context was popped");
    *context = pushed.back();
    pushed.pop_back();
    return kSuccess;
  });
}

Status cuCtxSynchronize() {
  return locked([] {
    for (CUctx_st& context : contexts) {
      if (pushed.empty() || pushed.back() == &context) drain(context);
    }
  });
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
  return locked([&] {
    *free = *total = controls().memory_bytes;
    for (const auto& [address, block] : blocks) *free -= std::min(*free, block.bytes.size());
  });
}

Status cuMemAlloc_v2(Pointer* address, size_t bytes) {
  return in_context([&] {
    size_t free = 0;
    size_t total = 0;
    cuMemGetInfo_v2(&free, &total);
    if (bytes == 0) return misuse("an empty block");
    if (bytes > free) return kOutOfMemory;
    *address = std::exchange(next_address, next_address + (bytes / 256 + 2) * 256);
    const auto device = static_cast<int>(pushed.back() - contexts.data());
    blocks.emplace(*address, Block{std::vector(bytes, std::byte{0xFF}), device});
    ++controls().objects;
    ++controls().allocations;
    return kSuccess;
  });
}

Status cuMemFree_v2(Pointer address) {
  return locked([&] {
    --controls().objects;
    return blocks.erase(address) == 1 ? kSuccess : misuse("a block was freed twice");
  });
}

Status cuMemAllocHost_v2(void** memory, size_t bytes) {
  return in_context([&] {
    *memory = new std::byte[bytes];
    ++controls().objects;
  });
}

Status cuMemFreeHost(void* memory) {
  return locked([&] {
    delete[] static_cast<std::byte*>(memory);
    --controls().objects;
  });
}

Status cuPointerGetAttribute(void* value, int /*attribute*/, Pointer address) {
  return fallible([&] {
    const auto* found = block_at(address, 1);
    if (found != nullptr) *static_cast<int*>(value) = found->second.device;
    return found != nullptr ? kSuccess : kInvalidValue;
  });
}

Status cuMemcpyHtoDAsync_v2(Pointer to, const void* from, size_t bytes, Stream stream) {
  return in_context([&] {
    ++controls().uploads;
    queue(stream, [=] { std::memcpy(memory(to, bytes), from, bytes); });
  });
}

Status cuMemcpyDtoHAsync_v2(void* to, Pointer from, size_t bytes, Stream stream) {
  return in_context([&] {
    ++controls().downloads;
    queue(stream, [=] { std::memcpy(to, memory(from, bytes), bytes); });
  });
}

Status cuMemcpyDtoDAsync_v2(Pointer to, Pointer from, size_t bytes, Stream stream) {
  return in_context([&] {
    ++controls().copies;
    queue(stream, [=] { std::memmove(memory(to, bytes), memory(from, bytes), bytes); });
  });
}

Status cuStreamCreate(Stream* stream, unsigned flags) {
  return in_context([&] { *stream = new_stream(pushed.back(), flags == kFollowsLegacyStream); });
}

Status cuStreamDestroy_v2(Stream stream) {
  return locked([&] { destroy_stream(stream); });
}

Status cuStreamGetCtx(Stream stream, Context* context) {
  return in_context([&] { *context = stream_of(stream).context; });
}

/// A wait that fails leaves nothing to run, as after a real fault.
Status cuStreamSynchronize(Stream stream) {
  locked([&] { stream_of(stream).end().reach(); });
  return in_context([] {});
}

Status cuStreamWaitEvent(Stream stream, Event event, unsigned /*flags*/) {
  return in_context([&] { queue(stream, [point = event->point] { point.reach(); }); });
}

Status cuEventCreate(Event* event, unsigned /*flags*/) {
  return in_context([&] { *event = make<CUevent_st>(); });
}

Status cuEventDestroy_v2(Event event) {
  return locked([&] { destroy(event); });
}

Status cuEventRecord(Event event, Stream stream) {
  return in_context([&] {
    queue(stream, [time = event->time] { *time = clock_ns; });
    event->point = stream_of(stream).end();
  });
}

Status cuEventQuery(Event event) {
  return in_context([&] { return event->point.has_passed() ? kSuccess : kNotReady; });
}

Status cuEventSynchronize(Event event) {
  locked([&] { event->point.reach(); });
  return in_context([] {});
}

Status cuEventElapsedTime(float* milliseconds, Event start, Event end) {
  return in_context([&] {
    if (!end->point.has_passed()) return misuse("an event was timed too soon", kNotReady);
    *milliseconds = static_cast<float>(*end->time - *start->time) / 1e6F;
    return kSuccess;
  });
}

Status cuModuleLoadData(Module* module, const void* code) {
  return in_context([&] {
    if (controls().load_status != kSuccess) return controls().load_status;
    controls().last_code = static_cast<const char*>(code);
    ++controls().modules_loaded;
    *module = make<CUmod_st>();
    // The runtime's own lasts as long as the process.
    if (controls().last_code.find("strided_copy") != std::string::npos) {
      --controls().objects;
      controls().own_code = controls().last_code;
    }
    return kSuccess;
  });
}

Status cuModuleUnload(Module module) {
  return locked([&] {
    *module->is_loaded = false;
    destroy(module);
  });
}

Status cuModuleGetFunction(Function* function, Module module, const char* name) {
  return in_context([&] {
    if (std::string_view(name) == "broken") return kNotFound;
    *function = &functions.emplace_back(function_named(name));
    (*function)->is_loaded = module->is_loaded;
    return kSuccess;
  });
}

Status cuLaunchKernel(Function function, unsigned blocks, unsigned /*y*/, unsigned /*z*/,
                      unsigned threads, unsigned /*y*/, unsigned /*z*/, unsigned /*shared*/,
                      Stream stream, void** parameters, void** /*extra*/) {
  return in_context([&] {
    ++controls().launches;
    queue(stream, call_of({function, {blocks, 1, 1}, {threads, 1, 1}, 0, parameters}));
  });
}

Status cuGraphCreate(Graph* graph, unsigned /*flags*/) {
  return in_context([&] { *graph = make<CUgraph_st>(); });
}

Status cuGraphDestroy(Graph graph) {
  return locked([&] { destroy(graph); });
}

/// A node's handle is its position, from 1.
Status cuGraphAddKernelNode_v2(GraphNode* node, Graph graph, const GraphNode* before, size_t count,
                               const KernelNode* parameters) {
  return in_context([&] {
    if ((count == 1 ? reinterpret_cast<size_t>(*before) : 0) != graph->calls.size())
      misuse("a node does not follow the last");
    graph->calls.push_back(call_of(*parameters));
    *node = reinterpret_cast<GraphNode>(graph->calls.size());
  });
}

Status cuGraphInstantiateWithFlags(GraphInstance* instance, Graph graph,
                                   unsigned long long /*flags*/) {
  return in_context([&] {
    ++controls().graphs_made;
    *instance = make(CUgraphExec_st{*graph});
  });
}

Status cuGraphExecKernelNodeSetParams_v2(GraphInstance instance, GraphNode node,
                                         const KernelNode* parameters) {
  return in_context([&] {
    ++controls().node_updates;
    instance->calls.at(reinterpret_cast<size_t>(node) - 1) = call_of(*parameters);
  });
}

Status cuGraphLaunch(GraphInstance instance, Stream stream) {
  return in_context([&] {
    ++controls().graph_launches;
    for (const Call& call : instance->calls) queue(stream, call);
  });
}

Status cuGraphExecDestroy(GraphInstance instance) {
  return locked([&] { destroy(instance); });
}
}
#pragma GCC visibility pop
