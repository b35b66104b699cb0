// Kernels that launch as generated ones do, on OpenCL and on the mock of CUDA. They work on
// float32, and take the device from their first argument. The tests fill in the library's header.
#include <dlpack/dlpack.h>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "ferrule/functions.h"
#include "runtime/formats/device_program.hpp"
#include "runtime/formats/note.hpp"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define KERNEL(name)                                                                           \
  EXPORT int name(DLTensor** arguments, const int* /*codes*/, int /*count*/, void* /*result*/, \
                  int* /*result_code*/, void* /*resource*/)

#pragma GCC visibility push(default)
extern "C" {
void (*__TVMAPISetLastError)(const char*);
void* (*__TVMBackendAllocWorkspace)(int, int, uint64_t, int, int);
int (*__TVMBackendFreeWorkspace)(int, int, void*);
int (*__TVMBackendGetFuncFromEnv)(void*, const char*, void**);
int (*__TVMFuncCall)(void*, FerrulePackedValue*, int*, int, FerrulePackedValue*, int*);
}
#pragma GCC visibility pop

namespace {

using namespace ferrule;
using namespace ferrule::formats;
using namespace std::literals;

/// Room for the target "mock", and no features.
struct [[gnu::packed]] Placeholder {
  std::array<uint32_t, 3> sizes{sizeof(Note::owner), sizeof(Placeholder) - offsetof(Note, version),
                                1};
  std::array<char, sizeof(Note) - sizeof(sizes) + 20> rest{"Ferrule"};
};
[[gnu::used, gnu::section(".note.ferrule"), gnu::aligned(4)]] constexpr Placeholder kHeader;

constexpr uint32_t kThreads = 4;

constexpr std::string_view kAdd = R"(
#define AT(name) ((__global float*)(name + name##_offset))
__kernel void add(__global char* a, long a_offset, __global char* b, long b_offset,
                  __global char* sum, long sum_offset, long count) {
  const long i = get_global_id(0);
  if (i < count) AT(sum)[i] = AT(a)[i] + AT(b)[i];
})"
                                  "\0"sv;

constexpr std::string_view kTake = R"(
#define AT(name) ((__global float*)(name + name##_offset))
__kernel void take(__global char* table, long table_offset, __global char* indices,
                   long indices_offset, __global char* taken, long taken_offset, long count,
                   long length, __global const float* scale, __global uint* complaint, uint number) {
  const long i = get_global_id(0);
  if (i >= count) return;
  const float index = AT(indices)[i];
  const bool is_valid = index >= 0 && index < length;
  if (!is_valid) atomic_cmpxchg(complaint, 0, number + (index < 0 ? 0 : 1));
  AT(taken)[i] = *scale * AT(table)[is_valid ? (long)index : 0];
})"
                                   "\0"sv;

constexpr float kScale = 10;

/// One program, for each kind of device.
class Programs {
 public:
  explicit Programs(DeviceProgram program) : opencl_(write_device_program(program)) {
    program.device_type = kDLCUDA;
    program.text = "ptx\0"sv;
    program.images = {{80, bytes_of("cubin 80\0"sv)}, {90, bytes_of("cubin 90\0"sv)}};
    cuda_ = write_device_program(program);
  }

  Bytes for_device(DLDevice device) const {
    return device.device_type == kDLCUDA ? cuda_ : opencl_;
  }

 private:
  std::vector<std::byte> opencl_;
  std::vector<std::byte> cuda_;
};

const Programs kAddPrograms({.text = kAdd, .entries = {{"add", kThreads, 3, 1}}});
const Programs kTakePrograms({.text = kTake,
                              .constants = std::as_bytes(std::span(&kScale, 1)),
                              .complaints = {"an index is negative", "an index is out of range"},
                              .entries = {{"take", kThreads, 3, 2}}});
const Programs kBrokenPrograms({.text = "__kernel void broken() { nonsense; }\0"sv,
                                .entries = {{"broken", kThreads}}});

int fail(const char* message) {
  __TVMAPISetLastError(message);
  return -1;
}

int64_t size_of(const DLTensor* tensor) {
  int64_t size = 1;
  for (int axis = 0; axis < tensor->ndim; ++axis) size *= tensor->shape[axis];
  return size;
}

/// The first size is the number of threads that have work.
int launch(const Programs& programs, DLDevice device,
           std::initializer_list<const DLTensor*> buffers, std::initializer_list<int64_t> sizes) {
  const int64_t count = sizes.size() > 0 ? *sizes.begin() : 1;
  const Bytes program = programs.for_device(device);
  std::vector<FerrulePackedValue> values{{.pointer = const_cast<std::byte*>(program.data())},
                                         {.integer = std::ssize(program)},
                                         {.integer = 0},
                                         {.integer = count / kThreads + 1}};
  std::vector<int> codes{FERRULE_PACKED_POINTER, 0, 0, 0};
  for (const DLTensor* buffer : buffers) {
    const uintptr_t base =
        device.device_type == kDLCUDA ? reinterpret_cast<uintptr_t>(buffer->data) : 0;
    if (buffer->device.device_type != device.device_type || buffer->strides != nullptr ||
        (base + buffer->byte_offset) % kDeviceAlignment != 0) {
      return fail("an argument is not compact and aligned on the GPU");
    }
    values.push_back({.pointer = buffer->data});
    values.push_back({.integer = static_cast<int64_t>(buffer->byte_offset)});
    codes.insert(codes.end(), {FERRULE_PACKED_POINTER, FERRULE_PACKED_INTEGER});
  }
  for (const int64_t size : sizes) values.push_back({.integer = size});
  codes.resize(values.size(), FERRULE_PACKED_INTEGER);
  void* handle = nullptr;
  FerrulePackedValue result{};
  int result_code = 0;
  if (__TVMBackendGetFuncFromEnv(nullptr, kLaunchFunction, &handle) != 0) return -1;
  return __TVMFuncCall(handle, values.data(), codes.data(), std::ssize(values), &result,
                       &result_code);
}

int add(const DLTensor* a, const DLTensor* b, const DLTensor* sum) {
  return launch(kAddPrograms, a->device, {a, b, sum}, {size_of(sum)});
}

}  // namespace

/// a, b -> a + b
KERNEL(gpu_add) { return add(arguments[0], arguments[1], arguments[2]); }

/// a, b -> a + 2 b, through scratch memory
KERNEL(gpu_add_twice) {
  DLTensor scratch = *arguments[2];
  const int type = scratch.device.device_type;
  scratch.data = __TVMBackendAllocWorkspace(type, 0, size_of(&scratch) * sizeof(float), 2, 32);
  scratch.byte_offset = 0;
  if (scratch.data == nullptr || add(arguments[0], arguments[1], &scratch) != 0 ||
      add(&scratch, arguments[1], arguments[2]) != 0) {
    return -1;
  }
  return __TVMBackendFreeWorkspace(type, 0, scratch.data);
}

/// a, b -> a + 2 b, and a becomes a + b
KERNEL(gpu_accumulate) {
  if (add(arguments[0], arguments[1], arguments[0]) != 0) return -1;
  return add(arguments[0], arguments[1], arguments[2]);
}

/// table, indices -> 10 table[indices]
KERNEL(gpu_take) {
  return launch(kTakePrograms, arguments[0]->device, {arguments[0], arguments[1], arguments[2]},
                {size_of(arguments[2]), size_of(arguments[0])});
}

/// Its program cannot be loaded.
KERNEL(gpu_broken) { return launch(kBrokenPrograms, arguments[0]->device, {}, {}); }

/// x -> -x, on the host. It checks nothing.
KERNEL(host_negate) {
  for (int64_t i = 0; i < size_of(arguments[0]); ++i)
    static_cast<float*>(arguments[1]->data)[i] = -static_cast<float*>(arguments[0]->data)[i];
  return 0;
}

/// a shape of one dimension -> its bytes, on the host
KERNEL(host_bytes) {
  *static_cast<int64_t*>(arguments[1]->data) = *static_cast<int64_t*>(arguments[0]->data) * 4;
  return 0;
}
