// The places at which two computations of a model are compared, and graphs that expose them.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// A result of a node of the source model, or a rounding within one.
struct Checkpoint {
  NodeId id = 0;
  std::string node;
  /// Whether it is integers or bools that come from floats, so that the least error may change one.
  bool is_rounded = false;
};

/// In the graph's order.
std::vector<Checkpoint> find_checkpoints(const Graph& graph);

/// Positions among the checkpoints, in order.
using Selection = std::vector<size_t>;

/// The checkpoints up to `last` that later nodes or the outputs need, and the rounded ones.
Selection frontier(const Graph& graph, const std::vector<Checkpoint>& checkpoints, size_t last);

/// The name of the input that stands for a checkpoint.
std::string input_name(size_t checkpoint);

/// The graph, with `outputs` as its own. The readers of each of `fed` get a new input instead.
Graph expose(const Graph& graph, const std::vector<Checkpoint>& checkpoints,
             const Selection& outputs, const Selection& fed = {});

}  // namespace ferrule
