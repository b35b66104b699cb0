// Rewrites a kernel into the stages that its grids will compute.
#pragma once

#include <vector>

#include "schedule/gpu/planning.hpp"
#include "schedule/packing.hpp"

namespace ferrule::gpu {

/// In order:
///
///   what is empty or unread goes;
///   maps are computed where they are read, unless that repeats much work;
///   each reduction's variables take the order of memory, and its weights take theirs;
///   a reduction with too few results to fill the GPU becomes partial results and their total;
///   elementary functions become arithmetic.
///
/// `planning` refers to the same kernel.
void prepare(Kernel& kernel, const Planning& planning, std::vector<PackedWeight>& packed_weights);

}  // namespace ferrule::gpu
