// The host's side of a GPU function: it queues each grid, as runtime/formats/device_program.hpp
// says.
#pragma once

#include "codegen/c/device_code.hpp"
#include "codegen/llvm/frame.hpp"

namespace ferrule::llvm_backend {

/// `entry` is the grid's position in the function. A grid that has no blocks is skipped.
void queue_grid(const Frame& frame, const c_backend::DeviceCode& code, size_t entry,
                const loops::Grid& grid);

}  // namespace ferrule::llvm_backend
