// Weights that are stored in a narrower form than the one in which they are multiplied.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// Bounds the expression that a kernel evaluates for each weight.
constexpr int kMaxDecodingSteps = 16;

/// For each node, whether it is a step on the way from a large constant to a factor of a
/// contraction, and takes more bytes than that constant. Such a node is neither folded nor stored:
/// the contraction's kernel computes it as it reads the weights.
std::vector<bool> find_decoded_weights(const Graph& graph);

}  // namespace ferrule
