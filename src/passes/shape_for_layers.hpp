// Two rewrites that only firmware needs, before `fuse_layers`.
#pragma once

#include "graph/graph.hpp"

namespace ferrule {

/// Moves the maps that follow a rearranged sum in front of the rearrangement, until the result is
/// narrow. They then join the sum's epilogue, so a transposed convolution stores bytes.
Graph narrow_before_views(const Graph& graph);

/// Joins a concatenation of many parts a few at a time, since each part's address takes stack.
Graph split_concatenations(const Graph& graph);

}  // namespace ferrule
