// What a target and the options ask of placement.
#pragma once

#include <span>

#include "driver/dump.hpp"
#include "ferrule/compiler.hpp"
#include "passes/grow_caches.hpp"
#include "passes/place.hpp"

namespace ferrule {

/// Takes a model as it was imported. The rules are for the graph that grow_caches makes of it.
PlacementRules rules_for_model(const Graph& graph, std::span<const Cache> caches,
                               const Target& target, const CompileOptions& options);

/// For a part of a program, which takes and gives its values on the host.
PlacementRules rules_for_segment(const Graph& graph, const Target& target);

/// Leaves the graph as it is if the rules have no GPU.
PlacedGraph place_graph(Graph graph, const PlacementRules& rules, Dump& dump);

}  // namespace ferrule
