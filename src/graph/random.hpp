// Random tensors.
//
// An element is Threefry-2x32, with 20 rounds, of its position. The key is a seed, and the number
// of tensors that the compiled model has drawn so far. So a random tensor is a map like any other,
// it does not depend on the threads or the target, and it is fresh in every run and every turn.
#pragma once

#include "graph/graph.hpp"

namespace ferrule {

/// float32 or float64 in [0, 1).
Value random_uniform(Graph& graph, DType dtype, const Shape& shape, uint32_t seed);
/// With mean 0 and variance 1. They are always finite.
Value random_normal(Graph& graph, DType dtype, const Shape& shape, uint32_t seed);

/// Whether an Extern is the count of draws. Its kernel writes a uint32, which is 0 at the first
/// call and one more at each later one.
bool counts_draws(const ExternalFunction& function);

}  // namespace ferrule
