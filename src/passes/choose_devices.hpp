// The first half of placement: which side each node is on, the host's or the GPU's.
//
// A site is something whose side is to be chosen: a node, an output, or a value that a region
// carries or gives. A value is at home on one site and is read on others. It costs one copy unless
// all of those are on one side, so the best choice is a minimum cut of a hypergraph.
#pragma once

#include <map>
#include <vector>

#include "passes/minimum_cut.hpp"
#include "passes/place.hpp"

namespace ferrule {

using Site = CutProblem::Vertex;

/// The sites of one graph or region.
struct Sites {
  /// For each node, where it runs and leaves its value. A captured input is wherever it is read.
  std::vector<Site> homes;
  /// For each node, where its value is read, here or in the regions that capture it.
  std::vector<std::vector<Site>> readers;
  /// For each node, whether it needs no input, and so is made afresh on each side that reads it.
  std::vector<bool> is_repeatable;
  std::vector<Site> outputs;
  std::map<NodeId, std::vector<Sites>> regions;
};

struct DeviceChoice {
  Sites sites;
  std::vector<bool> is_on_gpu;  ///< For each site.
};

DeviceChoice choose_devices(const Graph& graph, const PlacementRules& rules);

}  // namespace ferrule
