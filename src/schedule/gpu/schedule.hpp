// GPU schedules: from a kernel's stages to grids. Every choice is computed from the shapes and from
// the number of processors, and the same grids serve CUDA and OpenCL.
#pragma once

#include "schedule/schedule.hpp"
#include "support/target.hpp"

namespace ferrule::gpu {

/// The kernel is not a Sort.
Schedule schedule(Kernel kernel, const Gpu& gpu, const Chooser& choose = {});

}  // namespace ferrule::gpu
