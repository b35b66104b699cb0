// Weights in the form in which a schedule reads them. They are computed once, at compile time.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

using Matrix = std::vector<std::vector<double>>;  ///< By rows.

struct PackingStep {
  View view;  ///< Of what the step before gives, or of the source.
  Extents shape;
  /// Each then multiplies one of the first axes of a float32 result, and so changes its extent.
  std::vector<Matrix> matrices;
  bool operator==(const PackingStep&) const = default;
};

struct PackedWeight {
  int buffer = 0;
  int source = 0;  ///< One of the kernel's own buffers.
  std::vector<PackingStep> steps;
};

/// Defines `buffer` as one more step from `source`, which may itself be packed.
void add_packing(std::vector<PackedWeight>& packed_weights, int buffer, int source,
                 PackingStep step);

Array pack(Array source, const std::vector<PackingStep>& steps);

}  // namespace ferrule
