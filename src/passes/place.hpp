// Placement: divides an optimised graph between a GPU and its host, with the fewest copies.
//
// - Sorts and external code are on the host, and so are the values that become sizes or conditions.
// - A node that the user has placed is there, and the nodes in a region follow its node.
// - A node is free if it only moves elements, works on a few integers or on one number, or is
//   arithmetic on shapes. Free nodes, inputs, outputs and what regions pass on go where the copies
//   are fewest, and then where they are smallest.
// - All else is on the GPU.
//
// A value crosses at most once, in the region that defines it. Constants, and the tensors that are
// generated from sizes, never cross: each side has its own. Nor does a list, whose items are all on
// one side.
#pragma once

#include <map>
#include <set>

#include "passes/devices.hpp"
#include "passes/overrides.hpp"

namespace ferrule {

/// Inputs and outputs are given by their positions.
struct PlacementRules {
  DLDeviceType gpu = kDLCPU;
  Overrides overrides;
  /// Inputs, and the outputs that replace them in the next run. Each pair is on one side.
  std::map<size_t, size_t> state;
  std::set<size_t> host_inputs;
  std::set<size_t> host_outputs;
};

PlacedGraph place(const Graph& graph, const PlacementRules& rules);

}  // namespace ferrule
