// All that differs between CUDA C++ and OpenCL C. Each has a prelude that defines the same names,
// so a grid's statements read the same in both.
#pragma once

#include <dlpack/dlpack.h>

#include <string_view>

namespace ferrule::c_backend {

struct Dialect {
  std::string_view prelude;
  /// Whether a warp's threads can read each other's registers. Otherwise they meet in their block's
  /// memory.
  bool has_shuffles = false;
};

const Dialect& dialect_of(DLDeviceType device);

/// What `matrix_step` takes of a block's memory without shuffles, in floats for each thread.
constexpr int kMatrixStepFloats = 12;

}  // namespace ferrule::c_backend
