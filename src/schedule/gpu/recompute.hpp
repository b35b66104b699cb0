// Arithmetic is far cheaper than a GPU's memory, so most maps are computed where they are read.
#pragma once

#include "loops/kernel.hpp"

namespace ferrule::gpu {

/// A local map that nothing then reads is removed.
void recompute_maps(Kernel& kernel);

}  // namespace ferrule::gpu
