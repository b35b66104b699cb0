// Sees a reduction as a batch of matrix products. A convolution is one too: its rows are the
// output's positions, and its terms are the window's taps and channels.
#pragma once

#include <optional>

#include "schedule/gpu/planning.hpp"

namespace ferrule::gpu {

struct Product {
  /// Each is zero where a guard leaves a term out.
  Expr left;
  Expr right;
  // The leaves that both factors have, the left alone, the right alone, and the sum.
  Indices batch;
  Indices rows;
  Indices columns;
  Indices terms;

  DType dtype() const { return left.dtype(); }
};

/// Nothing, unless each factor is used often enough to be worth a tile. Of the two, the one with
/// the last of `leaves` is on the right.
std::optional<Product> match_product(const Expr& value, const Indices& leaves);
inline std::optional<Product> match_product(const Stage& stage) {
  return match_product(stage.value, leaves_of(stage.domain));
}

/// The same product of float16 factors, if that is what its float32 ones are widened from.
std::optional<Product> in_half_precision(const Product& product);

}  // namespace ferrule::gpu
