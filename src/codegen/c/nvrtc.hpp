// NVIDIA's compiler library, which needs no GPU. It is opened at its first use, so Ferrule builds
// and compiles for other targets without it. Any number of threads may use it at once.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace ferrule::c_backend {

struct CudaCode {
  std::string ptx;
  std::vector<std::byte> cubin;
  std::string log;  ///< With each function's registers and spills.
};

bool has_nvrtc();

/// Throws Error if there is no NVRTC, or if it does not know the architecture.
CudaCode compile_cuda(const std::string& source, int architecture);

}  // namespace ferrule::c_backend
