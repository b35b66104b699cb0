// The machine that code is generated for, as the few numbers that schedules are computed from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.hpp"

namespace ferrule {

enum class Architecture : uint8_t { X86_64, AArch64, CortexM };

constexpr int kOldestCudaArchitecture = 75;

/// A GPU. Its numbers are those of a large one: on a smaller, more blocks wait their turn.
struct Gpu {
  DLDeviceType type = kDLOpenCL;  ///< Or kDLCUDA.
  /// For CUDA, those that get a cubin, such as 90, in rising order. The first gets PTX too.
  std::vector<int> architectures;
  int processors = 128;
  /// Whether products of float16 factors use tensor cores.
  bool has_tensor_cores = false;
};

/// With a GPU, all but `name` and `gpu` describes its host.
struct Target {
  std::string name;  ///< Never "native".
  Architecture architecture = Architecture::X86_64;
  /// What a CPU must have to run the code, in LLVM's spelling. The artifact's header lists them.
  std::vector<std::string> features;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;  ///< Per core.
  /// How much of the last cache a kernel can count on. Systems report the sum over a whole socket,
  /// most of which one core cannot reach or must share, so it is the same for every CPU.
  int64_t shared_cache_bytes = 16 << 20;
  /// Whether convolutions may use minimal filters, whose weights are larger and sums less exact.
  bool allows_winograd = true;
  std::optional<Gpu> gpu;

  bool has(std::string_view feature) const;
  int lanes(DType type) const { return vector_bytes / size_of(type); }
  int pointer_bytes() const { return architecture == Architecture::CortexM ? 4 : 8; }
};

constexpr int64_t kCacheLineBytes = 64;

inline bool names_gpu(std::string_view target) {
  return target.starts_with("cuda") || target.starts_with("opencl");
}

/// Looks a target up by the name that users give. "native" is the highest level that this CPU
/// supports, with its cache sizes. A CPU that cannot load a shared library is found only for an
/// object. A GPU is "opencl", "cuda" or such as "cuda:sm_90", and its host is native unless one
/// follows, as in "cuda+x86-64-v3".
Target find_target(std::string_view name, bool is_for_object = false);

}  // namespace ferrule
