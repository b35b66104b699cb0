// The ways in which models of any format name axes and order them.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// An axis in [0, rank), from one that may count from the end.
int resolve_axis(int64_t axis, int rank);
/// The same for a list, in which none may repeat.
std::vector<int> resolve_axes(const std::vector<int64_t>& axes, int rank);
/// first, first + 1, ..., rank - 1.
std::vector<int> axes_from(int first, int rank);

// These take a tensor of at least two axes.

/// Moves the last axis to the second place.
Value channels_first(Value x);
/// The inverse.
Value channels_last(Value x);
/// Swaps the last two axes.
Value transpose_matrices(Value x);

}  // namespace ferrule
