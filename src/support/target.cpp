#include "support/target.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "support/dot_product.hpp"
#include "support/shape.hpp"

namespace ferrule {
namespace {

std::vector<Target> known_targets() {
  using Features = std::vector<std::string>;
  const Features v2{"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"};
  const Features v3 =
      joined(v2, {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"});
  const Features v4 = joined(v3, {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"});
  return {
      {"x86-64-v2", Architecture::X86_64, v2, 16, 16, false, 32 << 10, 256 << 10},
      {"x86-64-v3", Architecture::X86_64, v3, 32, 16, true, 32 << 10, 512 << 10},
      {"x86-64-v4", Architecture::X86_64, v4, 64, 32, true, 32 << 10, 1 << 20},
      {"aarch64", Architecture::AArch64, {"neon"}, 16, 32, true, 64 << 10, 512 << 10},
      // It has neither vectors nor caches. LLVM spreads each vector over four of its 32 registers,
      // and the caches' sizes keep the tiles, and so the scratch memory, small.
      {.name = "cortex-m4",
       .architecture = Architecture::CortexM,
       .features = {"vfp4d16sp"},
       .vector_registers = 8,
       .has_fma = true,
       .l1_bytes = 4 << 10,
       .l2_bytes = 16 << 10,
       .allows_winograd = false},
  };
}

std::string_view host_target_name() {
#ifdef __aarch64__
  return "aarch64";
#else
  if (__builtin_cpu_supports("x86-64-v4")) return "x86-64-v4";
  return __builtin_cpu_supports("x86-64-v3") ? "x86-64-v3" : "x86-64-v2";
#endif
}

Gpu find_gpu(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:sm_";
  if (name == "opencl") return {kDLOpenCL};
  if (name == "cuda") return {kDLCUDA, {80, 90}};
  int architecture = 0;
  const std::string_view number = name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : "";
  const char* end = std::from_chars(number.begin(), number.end(), architecture).ptr;
  if (end != number.end() || architecture < kOldestCudaArchitecture) {
    fail("there is no target '{}'; a GPU is opencl, cuda, or such as cuda:sm_90, from sm_{} on",
         name, kOldestCudaArchitecture);
  }
  return {kDLCUDA, {architecture}};
}

Target find_gpu_target(std::string_view name, bool is_for_object) {
  if (is_for_object) fail("the C runtime has no GPU, so {} cannot be compiled to an object", name);
  const size_t plus = name.find('+');
  Target target = find_target(plus == name.npos ? "native" : name.substr(plus + 1));
  if (target.gpu) fail("the target '{}' has two GPUs, but a CPU must follow the '+'", name);
  target.gpu = find_gpu(name.substr(0, plus));
  target.name = name;
  return target;
}

}  // namespace

bool Target::has(std::string_view feature) const {
  return std::ranges::count(features, feature) > 0;
}

Target find_target(std::string_view name, bool is_for_object) {
  if (name == "native") {
    Target target = find_target(host_target_name());
    // Some systems don't report their caches, and then the target's typical sizes stand.
    if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
    if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
    return target;
  }
  if (name.find(',') != std::string_view::npos)
    fail("'{}' lists several targets, which only a model compiled to one file can carry", name);
  if (name == "cortex-m55" || name == "c")
    fail(
        "the target {} is written only as C; compile a static model with `ferrule compile --emit "
        "c`",
        name);
  if (names_gpu(name)) return find_gpu_target(name, is_for_object);
  std::vector<Target> targets = known_targets();
  for (const Target& level : known_targets()) {
    if (dot_extension_of(level).empty()) continue;
    targets.push_back(with_dot_extension(level));
    targets.back().name += level.architecture == Architecture::AArch64 ? "+dotprod" : "+vnni";
  }
  std::vector<std::string> names{"native"};
  for (const Target& target : targets) {
    names.push_back(target.name);
    if (target.name != name) continue;
    if (target.architecture == Architecture::CortexM && !is_for_object)
      fail(
          "{} cannot load a shared library; compile a static model with `ferrule compile --emit c` "
          "or --emit object",
          name);
    return target;
  }
  if (name.starts_with("cortex-m"))
    fail(
        "there is no target '{}'; use cortex-m55 for a core with Helium, cortex-m4 for one with "
        "the DSP extension, such as the M7 or M33, and c for any other",
        name);
  fail("there is no target '{}'; the targets are {}, cortex-m55, c, cuda, opencl", name,
       fmt::join(names, ", "));
}

}  // namespace ferrule
