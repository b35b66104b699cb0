// Which outputs may occupy the memory of which inputs. A grid's threads run in no order, so an
// element that a grid writes over may be read there only by the thread that writes it.
#pragma once

#include <set>
#include <utility>
#include <vector>

#include "schedule/gpu/teams.hpp"

namespace ferrule::gpu {

/// The buffers of an input and an output. They have one element type, since a GPU's compiler may
/// reorder accesses of different types.
std::set<std::pair<int, int>> find_in_place(const Kernel& kernel, const std::vector<Team>& teams);

}  // namespace ferrule::gpu
