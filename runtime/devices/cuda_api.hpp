// The part of CUDA's driver that the runtime uses, declared here so that it builds with no toolkit.
// tests/devices checks each declaration against <cuda.h>.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

// NOLINTBEGIN(readability-identifier-naming): these names are CUDA's.
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraphExec_st;
struct CUgraphNode_st;
struct CUgraph_st;
struct CUmod_st;
struct CUstream_st;
// NOLINTEND(readability-identifier-naming)

namespace ferrule::runtime::devices::cuda {

using Context = CUctx_st*;
using Event = CUevent_st*;
using Function = CUfunc_st*;
using Graph = CUgraph_st*;
using GraphInstance = CUgraphExec_st*;
using GraphNode = CUgraphNode_st*;
using Module = CUmod_st*;
using Stream = CUstream_st*;
using Pointer = unsigned long long;
using Status = int;

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  Function function = nullptr;
  unsigned grid[3] = {1, 1, 1};
  unsigned block[3] = {1, 1, 1};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  void* kernel = nullptr;
  Context context = nullptr;
};

/// The handles of the two streams that always exist.
constexpr uintptr_t kLegacyStream = 1;
constexpr uintptr_t kPerThreadStream = 2;

// X(our name, CUDA's, value)
#define FERRULE_CUDA_CONSTANTS(X)                                    \
  X(kSuccess, CUDA_SUCCESS, 0)                                       \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                       \
  X(kNotInitialised, CUDA_ERROR_NOT_INITIALIZED, 3)                  \
  X(kStubLibrary, CUDA_ERROR_STUB_LIBRARY, 34)                       \
  X(kNoDevice, CUDA_ERROR_NO_DEVICE, 100)                            \
  X(kInvalidImage, CUDA_ERROR_INVALID_IMAGE, 200)                    \
  X(kNoBinary, CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                    \
  X(kInvalidPtx, CUDA_ERROR_INVALID_PTX, 218)                        \
  X(kUnsupportedPtx, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)        \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600)                            \
  X(kIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS, 700)                \
  X(kLaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT, 702)                  \
  X(kAssertion, CUDA_ERROR_ASSERT, 710)                              \
  X(kStackError, CUDA_ERROR_HARDWARE_STACK_ERROR, 714)               \
  X(kLaunchFailed, CUDA_ERROR_LAUNCH_FAILED, 719)                    \
  X(kMajorVersion, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(kMinorVersion, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(kPointerDevice, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)          \
  X(kFollowsLegacyStream, CU_STREAM_DEFAULT, 0)                      \
  X(kTimedEvent, CU_EVENT_DEFAULT, 0)                                \
  X(kUntimedEvent, CU_EVENT_DISABLE_TIMING, 2)

// X(the name less "cu", the suffix of its symbol, parameters...). Each returns a Status.
#define FERRULE_CUDA_FUNCTIONS(X)                                                              \
  X(Init, "", unsigned)                                                                        \
  X(DriverGetVersion, "", int*)                                                                \
  X(GetErrorString, "", Status, const char**)                                                  \
  X(DeviceGetCount, "", int*)                                                                  \
  X(DeviceGet, "", int*, int)                                                                  \
  X(DeviceGetName, "", char*, int, int)                                                        \
  X(DeviceGetAttribute, "", int*, int, int)                                                    \
  X(DevicePrimaryCtxRetain, "", Context*, int)                                                 \
  X(CtxPushCurrent, "_v2", Context)                                                            \
  X(CtxPopCurrent, "_v2", Context*)                                                            \
  X(CtxSynchronize, "", void)                                                                  \
  X(MemAlloc, "_v2", Pointer*, size_t)                                                         \
  X(MemFree, "_v2", Pointer)                                                                   \
  X(MemAllocHost, "_v2", void**, size_t)                                                       \
  X(MemFreeHost, "", void*)                                                                    \
  X(MemGetInfo, "_v2", size_t*, size_t*)                                                       \
  X(PointerGetAttribute, "", void*, int, Pointer)                                              \
  X(MemcpyHtoDAsync, "_v2", Pointer, const void*, size_t, Stream)                              \
  X(MemcpyDtoHAsync, "_v2", void*, Pointer, size_t, Stream)                                    \
  X(MemcpyDtoDAsync, "_v2", Pointer, Pointer, size_t, Stream)                                  \
  X(StreamCreate, "", Stream*, unsigned)                                                       \
  X(StreamDestroy, "_v2", Stream)                                                              \
  X(StreamGetCtx, "", Stream, Context*)                                                        \
  X(StreamSynchronize, "", Stream)                                                             \
  X(StreamWaitEvent, "", Stream, Event, unsigned)                                              \
  X(EventCreate, "", Event*, unsigned)                                                         \
  X(EventDestroy, "_v2", Event)                                                                \
  X(EventRecord, "", Event, Stream)                                                            \
  X(EventQuery, "", Event)                                                                     \
  X(EventSynchronize, "", Event)                                                               \
  X(ModuleLoadData, "", Module*, const void*)                                                  \
  X(ModuleUnload, "", Module)                                                                  \
  X(ModuleGetFunction, "", Function*, Module, const char*)                                     \
  X(LaunchKernel, "", Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,    \
    unsigned, Stream, void**, void**)                                                          \
  X(GraphCreate, "", Graph*, unsigned)                                                         \
  X(GraphDestroy, "", Graph)                                                                   \
  X(GraphAddKernelNode, "_v2", GraphNode*, Graph, const GraphNode*, size_t, const KernelNode*) \
  X(GraphInstantiateWithFlags, "", GraphInstance*, Graph, unsigned long long)                  \
  X(GraphExecKernelNodeSetParams, "_v2", GraphInstance, GraphNode, const KernelNode*)          \
  X(GraphLaunch, "", GraphInstance, Stream)                                                    \
  X(GraphExecDestroy, "", GraphInstance)

// The same for those whose suffix is newer than CUDA 12.0. An older driver has them without it.
#define FERRULE_CUDA_RENAMED_FUNCTIONS(X) X(EventElapsedTime, "_v2", float*, Event, Event)

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define FERRULE_DEFINE(name, theirs, value) constexpr int name = value;
FERRULE_CUDA_CONSTANTS(FERRULE_DEFINE)
#undef FERRULE_DEFINE

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define FERRULE_DECLARE(name, suffix, ...) Status (*name)(__VA_ARGS__);
  FERRULE_CUDA_FUNCTIONS(FERRULE_DECLARE)
  FERRULE_CUDA_RENAMED_FUNCTIONS(FERRULE_DECLARE)
#undef FERRULE_DECLARE
};

/// Refuses if there is no driver, or one older than CUDA 12.
const Api& api();

/// Refuses a failure to do something, such as "launch a kernel", with advice.
void check(Status status, const char* action);

struct DeviceInfo {
  int handle = 0;
  std::string name;
  int architecture = 0;  ///< Such as 90.
};

/// Starts the driver. Refuses if it has no such device.
DeviceInfo describe(int ordinal);

}  // namespace ferrule::runtime::devices::cuda
