// Bounds on a layer's integers, from their types and from the weights themselves.
#pragma once

#include <unordered_map>

#include "schedule/micro/layer.hpp"

namespace ferrule::micro {

/// Both ends are included. A long double holds every integer of 64 bits.
struct Range {
  long double low = 0;
  long double high = 0;

  static Range of(DType type);
  bool is_within(Range other) const { return other.low <= low && high <= other.high; }
  bool fits(DType type) const { return is_within(of(type)); }
  /// Whether an int32 in this range can move so far either way without wrapping.
  bool has_room(int64_t margin) const {
    return Range{low - margin, high + margin}.fits(DType::I32);
  }
};

class Ranges {
 public:
  explicit Ranges(const Layer& layer) : layer_(&layer) {}

  /// Of an integer or a bool.
  Range operator()(const Expr& value);
  /// A bound on a float's distance from zero, apart from roundings. It is infinite unless the float
  /// is known to be finite.
  double magnitude(const Expr& value);

 private:
  std::optional<Range> infer(const Expr& value);
  std::optional<Range> infer(Op op, const Expr& value);

  double infer_magnitude(const Expr& value);

  const Layer* layer_;
  /// Each entry keeps its node alive, so that no other takes its address.
  std::unordered_map<const void*, std::pair<Expr, Range>> known_;
  std::unordered_map<const void*, std::pair<Expr, double>> magnitudes_;
};

}  // namespace ferrule::micro
