// Winograd's minimal filters, which give m outputs of a window of r taps for m + r - 1 products
// where a direct sum takes m * r.
//
// The inputs and the taps are each mapped to that many points, the points are multiplied pairwise,
// and the products are mapped to the outputs. The maps are those of Toom and Cook: they evaluate
// and interpolate polynomials at a few small numbers and at infinity.
#pragma once

#include <span>

#include "graph/expr.hpp"
#include "schedule/packing.hpp"

namespace ferrule::cpu {

class MinimalFilter {
 public:
  /// Rounding errors grow quickly with the points. With six, they are a few times a direct sum's.
  static constexpr int kMaxPoints = 6;

  MinimalFilter(int outputs, int taps);

  int outputs() const { return outputs_; }
  int points() const { return outputs_ + taps_ - 1; }

  /// The matrix that maps taps to points.
  Matrix of_taps() const;
  /// Each point, from as many consecutive inputs.
  std::vector<Expr> of_inputs(std::span<const Expr> inputs) const;
  /// Each output, from the product at each point.
  std::vector<Expr> of_products(std::span<const Expr> products) const;

 private:
  /// The coefficients of the monic polynomial that is zero at all the finite points but one.
  std::vector<double> vanishing(int but) const;

  int outputs_;
  int taps_;
  std::vector<double> finite_points_;
};

}  // namespace ferrule::cpu
