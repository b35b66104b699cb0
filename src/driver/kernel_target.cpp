#include "driver/kernel_target.hpp"

#include <fmt/format.h>

#include "codegen/c/nvrtc.hpp"
#include "runtime/devices/probe.hpp"

namespace ferrule {
namespace {

KernelTarget on_this_cpu(std::string_view process, std::string_view reason) {
  Target target = find_target("native");
  std::string note = fmt::format("the description is for '{}', {}, so auto took this CPU ({})",
                                 process, reason, target.name);
  return {std::move(target), std::move(note)};
}

KernelTarget follow(std::string_view process) {
  if (process.empty() || process == "cpu") return {find_target("native")};
  if (process != "cuda" && process != "gpu") return on_this_cpu(process, "which is not a target");
  const std::optional<runtime::FoundGpu> cuda = runtime::find_cuda_gpu();
  const bool is_usable = cuda && cuda->architecture >= kOldestCudaArchitecture;
  if (is_usable && c_backend::has_nvrtc()) {
    // The usual target serves every later GPU too, through its PTX.
    Target usual = find_target("cuda");
    if (cuda->architecture >= usual.gpu.value().architectures.front()) return {std::move(usual)};
    return {find_target(fmt::format("cuda:sm_{}", cuda->architecture))};
  }
  if (runtime::find_opencl_gpu()) return {find_target("opencl")};
  if (!cuda) return on_this_cpu(process, "but this machine has no CUDA or OpenCL GPU");
  return on_this_cpu(process, is_usable ? "but this machine has no NVRTC to compile for its GPU"
                                        : "but this machine's GPU is too old");
}

}  // namespace

KernelTarget find_kernel_target(const KernelOptions& options, std::string_view process) {
  KernelTarget found =
      options.target == "auto" ? follow(process) : KernelTarget{find_target(options.target)};
  if (found.target.gpu) found.target.gpu->has_tensor_cores = options.tensor_cores;
  return found;
}

}  // namespace ferrule
