// Attention, and whatever has its form: a product of scores, reductions along their rows, and a
// second product over those rows. A block takes some queries, and sweeps over the keys a tile at a
// time, so the scores never reach memory and the length may be free.
//
// A reduction that needs another's result waits for the next sweep, which computes the scores
// again. Softmax takes two. That costs one more product than rescaling would, but each value is the
// graph's own, whatever masks and infinities it meets.
#pragma once

#include <optional>
#include <vector>

#include "schedule/gpu/dense.hpp"

namespace ferrule::gpu {

struct Attention {
  /// A local stage, in terms of the leaves of the last.
  struct Part {
    size_t stage = 0;
    Stage definition;
    int sweep = 0;
  };

  size_t stage = 0;
  Product result;
  Part scores;
  Product score_factors;
  std::vector<Part> totals;  ///< Each comes after those that it reads.
  int sweeps = 1;
  TileShape shape;  ///< Of the result.
};

/// `stage` would be the second product.
std::optional<Attention> match_attention(const Planning& planning, size_t stage);

void emit(Emitter& out, const Attention& plan);

}  // namespace ferrule::gpu
