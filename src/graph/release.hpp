// Letting go of weights as soon as they have been used, so that a large model is never held twice.
#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace ferrule {

/// Empties the Constants for which `is_spent` holds. Every node keeps its number and its type, but
/// references to nodes don't stay valid.
void release_constants(Graph& graph, const std::function<bool(NodeId)>& is_spent);

}  // namespace ferrule
