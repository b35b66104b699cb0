// What the compiler makes of a graph, for tests that depend on its choices.
#pragma once

#include <vector>

#include "schedule/cpu/schedule.hpp"
#include "tests/harness/reference.hpp"

namespace ferrule::harness {

/// Of the kernels outside any region.
std::vector<Schedule> schedules_of(const Graph& graph, const Target& target);

/// How the graph's convolutions are computed on a target.
Convolutions convolutions_of(const Graph& graph, const Target& target);

}  // namespace ferrule::harness
