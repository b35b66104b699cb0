// The part of OpenCL 1.2 that the runtime uses, declared here so that it builds with no headers.
// tests/devices checks each declaration against <CL/cl.h>.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): these names are OpenCL's.
struct _cl_command_queue;
struct _cl_context;
struct _cl_device_id;
struct _cl_event;
struct _cl_kernel;
struct _cl_mem;
struct _cl_platform_id;
struct _cl_program;
// NOLINTEND(readability-identifier-naming)

namespace ferrule::runtime::devices::opencl {

using Buffer = _cl_mem*;
using Context = _cl_context*;
using DeviceId = _cl_device_id*;
using Event = _cl_event*;
using Kernel = _cl_kernel*;
using Platform = _cl_platform_id*;
using Program = _cl_program*;
using Queue = _cl_command_queue*;
using Status = int32_t;

// X(our name, OpenCL's, value)
#define FERRULE_OPENCL_CONSTANTS(X)                                 \
  X(kSuccess, CL_SUCCESS, 0)                                        \
  X(kAllocationFailure, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)       \
  X(kOutOfResources, CL_OUT_OF_RESOURCES, -5)                       \
  X(kOutOfHostMemory, CL_OUT_OF_HOST_MEMORY, -6)                    \
  X(kBuildFailure, CL_BUILD_PROGRAM_FAILURE, -11)                   \
  X(kInvalidWorkGroupSize, CL_INVALID_WORK_GROUP_SIZE, -54)         \
  X(kInvalidWorkItemSize, CL_INVALID_WORK_ITEM_SIZE, -55)           \
  X(kInvalidBufferSize, CL_INVALID_BUFFER_SIZE, -61)                \
  X(kBlocking, CL_BLOCKING, 1)                                      \
  X(kComplete, CL_COMPLETE, 0)                                      \
  X(kTypeGpu, CL_DEVICE_TYPE_GPU, 4)                                \
  X(kTypeAll, CL_DEVICE_TYPE_ALL, 0xFFFFFFFF)                       \
  X(kDeviceType, CL_DEVICE_TYPE, 0x1000)                            \
  X(kDeviceMaxAllocation, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)     \
  X(kDeviceSingleConfiguration, CL_DEVICE_SINGLE_FP_CONFIG, 0x101B) \
  X(kDeviceMemoryBytes, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)          \
  X(kDeviceName, CL_DEVICE_NAME, 0x102B)                            \
  X(kDeviceDoubleConfiguration, CL_DEVICE_DOUBLE_FP_CONFIG, 0x1032) \
  X(kRoundsDivision, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 0x80)     \
  X(kQueueOutOfOrder, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 1)    \
  X(kQueueProfiling, CL_QUEUE_PROFILING_ENABLE, 2)                  \
  X(kQueueContext, CL_QUEUE_CONTEXT, 0x1090)                        \
  X(kQueueDevice, CL_QUEUE_DEVICE, 0x1091)                          \
  X(kQueueProperties, CL_QUEUE_PROPERTIES, 0x1093)                  \
  X(kReadWrite, CL_MEM_READ_WRITE, 1)                               \
  X(kBufferBytes, CL_MEM_SIZE, 0x1102)                              \
  X(kBufferContext, CL_MEM_CONTEXT, 0x1106)                         \
  X(kBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)                        \
  X(kEventStatus, CL_EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)        \
  X(kCommandStart, CL_PROFILING_COMMAND_START, 0x1282)              \
  X(kCommandEnd, CL_PROFILING_COMMAND_END, 0x1283)

// X(the name less "cl", result, parameters...)
#define FERRULE_OPENCL_FUNCTIONS(X)                                                             \
  X(GetPlatformIDs, Status, uint32_t, Platform*, uint32_t*)                                     \
  X(GetDeviceIDs, Status, Platform, uint64_t, uint32_t, DeviceId*, uint32_t*)                   \
  X(GetDeviceInfo, Status, DeviceId, uint32_t, size_t, void*, size_t*)                          \
  X(CreateContext, Context, const intptr_t*, uint32_t, const DeviceId*,                         \
    void (*)(const char*, const void*, size_t, void*), void*, Status*)                          \
  X(RetainContext, Status, Context)                                                             \
  X(ReleaseContext, Status, Context)                                                            \
  X(CreateCommandQueue, Queue, Context, DeviceId, uint64_t, Status*)                            \
  X(GetCommandQueueInfo, Status, Queue, uint32_t, size_t, void*, size_t*)                       \
  X(ReleaseCommandQueue, Status, Queue)                                                         \
  X(Flush, Status, Queue)                                                                       \
  X(Finish, Status, Queue)                                                                      \
  X(CreateBuffer, Buffer, Context, uint64_t, size_t, void*, Status*)                            \
  X(GetMemObjectInfo, Status, Buffer, uint32_t, size_t, void*, size_t*)                         \
  X(ReleaseMemObject, Status, Buffer)                                                           \
  X(EnqueueWriteBuffer, Status, Queue, Buffer, uint32_t, size_t, size_t, const void*, uint32_t, \
    const Event*, Event*)                                                                       \
  X(EnqueueReadBuffer, Status, Queue, Buffer, uint32_t, size_t, size_t, void*, uint32_t,        \
    const Event*, Event*)                                                                       \
  X(EnqueueCopyBuffer, Status, Queue, Buffer, Buffer, size_t, size_t, size_t, uint32_t,         \
    const Event*, Event*)                                                                       \
  X(CreateProgramWithSource, Program, Context, uint32_t, const char**, const size_t*, Status*)  \
  X(BuildProgram, Status, Program, uint32_t, const DeviceId*, const char*,                      \
    void (*)(Program, void*), void*)                                                            \
  X(GetProgramBuildInfo, Status, Program, DeviceId, uint32_t, size_t, void*, size_t*)           \
  X(ReleaseProgram, Status, Program)                                                            \
  X(CreateKernel, Kernel, Program, const char*, Status*)                                        \
  X(SetKernelArg, Status, Kernel, uint32_t, size_t, const void*)                                \
  X(ReleaseKernel, Status, Kernel)                                                              \
  X(EnqueueNDRangeKernel, Status, Queue, Kernel, uint32_t, const size_t*, const size_t*,        \
    const size_t*, uint32_t, const Event*, Event*)                                              \
  X(EnqueueMarkerWithWaitList, Status, Queue, uint32_t, const Event*, Event*)                   \
  X(EnqueueBarrierWithWaitList, Status, Queue, uint32_t, const Event*, Event*)                  \
  X(WaitForEvents, Status, uint32_t, const Event*)                                              \
  X(GetEventInfo, Status, Event, uint32_t, size_t, void*, size_t*)                              \
  X(GetEventProfilingInfo, Status, Event, uint32_t, size_t, void*, size_t*)                     \
  X(ReleaseEvent, Status, Event)

#define FERRULE_DEFINE(name, theirs, value) constexpr int64_t name = value;
FERRULE_OPENCL_CONSTANTS(FERRULE_DEFINE)
#undef FERRULE_DEFINE

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define FERRULE_DECLARE(name, Result, ...) Result (*name)(__VA_ARGS__);
  FERRULE_OPENCL_FUNCTIONS(FERRULE_DECLARE)
#undef FERRULE_DECLARE
};

constexpr const char* kChoiceVariable = "FERRULE_OPENCL_DEVICE";

/// Whether anything in the process has loaded OpenCL.
bool is_loaded();

/// Refuses if OpenCL is not installed.
const Api& api();

/// Zero if the object cannot say.
template <class Value, class Object>
Value query(Status (*ask)(Object, uint32_t, size_t, void*, size_t*), Object object, uint32_t key) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles.
  return ask(object, key, sizeof(Value), static_cast<void*>(&value), nullptr) == kSuccess ? value
                                                                                          : Value();
}

struct DeviceInfo {
  DeviceId id = nullptr;
  std::string name;
  bool is_gpu = false;
};

DeviceInfo describe(DeviceId device);

/// Those of each platform in turn. A position here is a DLPack device's id.
std::vector<DeviceInfo> list_devices();

/// Such as "0 (NVIDIA H100), 1 (pthread)".
std::string devices_text(const std::vector<DeviceInfo>& devices);

/// The one that FERRULE_OPENCL_DEVICE gives by its position or a part of its name, or else the
/// first GPU, if there is any. Refuses a choice that fits none.
std::optional<size_t> preferred_device(const std::vector<DeviceInfo>& devices);

}  // namespace ferrule::runtime::devices::opencl
