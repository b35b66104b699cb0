// A GPU function's grids as one program, in CUDA C++ or OpenCL C.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "loops/ir.hpp"
#include "support/target.hpp"

namespace ferrule::c_backend {

struct DeviceCode {
  /// What the host passes to one grid.
  struct Launch {
    std::vector<int> buffers;
    std::vector<Sym> sizes;
  };

  std::string source;
  std::vector<Launch> launches;    ///< One for each grid, in order.
  std::vector<std::byte> program;  ///< A formats::DeviceProgram.
};

/// The names of the entries start with `symbol`. CUDA is compiled, and OpenCL left to its driver.
DeviceCode generate(const loops::Function& function, const std::string& symbol, const Gpu& gpu);

}  // namespace ferrule::c_backend
