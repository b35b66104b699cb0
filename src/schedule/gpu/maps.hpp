// Maps: each thread computes one vector, and neighbouring threads have neighbouring vectors.
#pragma once

#include <vector>

#include "schedule/gpu/emitter.hpp"

namespace ferrule::gpu {

/// Stages with equally many points, none of which reads another. A thread computes the same points
/// of all, in row-major order, and loads everything before it stores anything.
struct Bundle {
  std::vector<size_t> stages;
  int lanes = 1;
};

/// Each bundle has blocks of its own.
struct Maps {
  std::vector<Bundle> bundles;
};

void choose_lanes(const Planning& planning, Bundle& bundle);

void emit(Emitter& out, const Maps& maps);

}  // namespace ferrule::gpu
