// The runtime declares what it uses of CUDA and OpenCL. This checks that against their headers.
#include <gtest/gtest.h>

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "runtime/devices/cuda_api.hpp"
#include "runtime/devices/opencl_api.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif
#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#endif

#define TEXT_OF(name) #name
#define EXPANDED_TEXT_OF(name) TEXT_OF(name)

namespace ferrule::runtime::devices {
namespace {

/// A type of the headers as the runtime spells it. It takes an enumeration for an int.
template <class Type>
struct Ours {
  using Result = std::conditional_t<std::is_enum_v<Type>, int, Type>;
};

template <class Returned, class... Parameters>
struct Ours<Returned (*)(Parameters...)> {
  using Result = typename Ours<Returned>::Result (*)(typename Ours<Parameters>::Result...);
};

#define CHECK_CONSTANT(name, theirs, value) static_assert((name) == (theirs), #theirs);

#if CUDA_VERSION >= 12000

template <>
struct Ours<const CUDA_KERNEL_NODE_PARAMS*> {
  using Result = const cuda::KernelNode*;
};

TEST(Declarations, AreCudas) {
  using namespace cuda;
  FERRULE_CUDA_CONSTANTS(CHECK_CONSTANT)

// The header makes each name a macro for its latest symbol.
#define CHECK_TYPE(name, suffix, ...) \
  static_assert(std::is_same_v<decltype(Api::name), Ours<decltype(&cu##name)>::Result>, #name);
#define CHECK_SYMBOL(name, suffix, ...) \
  static_assert(std::string_view(EXPANDED_TEXT_OF(cu##name)) == "cu" #name suffix, #name);
  FERRULE_CUDA_FUNCTIONS(CHECK_TYPE)
  FERRULE_CUDA_FUNCTIONS(CHECK_SYMBOL)
  FERRULE_CUDA_RENAMED_FUNCTIONS(CHECK_TYPE)
#if CUDA_VERSION >= 13000
  FERRULE_CUDA_RENAMED_FUNCTIONS(CHECK_SYMBOL)
#endif

  using Theirs = CUDA_KERNEL_NODE_PARAMS;
  static_assert(sizeof(CUresult) == sizeof(int) && sizeof(KernelNode) == sizeof(Theirs));
  static_assert(offsetof(KernelNode, function) == offsetof(Theirs, func));
  static_assert(offsetof(KernelNode, grid) == offsetof(Theirs, gridDimX));
  static_assert(offsetof(KernelNode, block) == offsetof(Theirs, blockDimX));
  static_assert(offsetof(KernelNode, shared_bytes) == offsetof(Theirs, sharedMemBytes));
  static_assert(offsetof(KernelNode, parameters) == offsetof(Theirs, kernelParams));
  static_assert(offsetof(KernelNode, extra) == offsetof(Theirs, extra));
  static_assert(offsetof(KernelNode, kernel) == offsetof(Theirs, kern));
  static_assert(offsetof(KernelNode, context) == offsetof(Theirs, ctx));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(CU_STREAM_LEGACY), kLegacyStream);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(CU_STREAM_PER_THREAD), kPerThreadStream);
}

#else
TEST(Declarations, AreCudas) { GTEST_SKIP() << "there is no cuda.h of CUDA 12 or later"; }
#endif

#ifdef CL_VERSION_1_2

TEST(Declarations, AreOpenCls) {
  using namespace opencl;
  FERRULE_OPENCL_CONSTANTS(CHECK_CONSTANT)
#define CHECK_FUNCTION(name, ...) \
  static_assert(std::is_same_v<decltype(Api::name), decltype(&cl##name)>, #name);
  FERRULE_OPENCL_FUNCTIONS(CHECK_FUNCTION)
}

#else
TEST(Declarations, AreOpenCls) { GTEST_SKIP() << "there is no CL/cl.h"; }
#endif

}  // namespace
}  // namespace ferrule::runtime::devices
