// Recognises a factor of a product that stands for small integers, however the model spelt it.
#pragma once

#include <optional>

#include "graph/builder.hpp"

namespace ferrule {

/// Whether a type is of integers with at most 8 bits.
inline bool holds_steps(DType type) { return is_integer(type) && size_of(type) == 1; }

/// Bounds on whole numbers. Both ends are included.
struct StepRange {
  int64_t low = 0;
  int64_t high = 0;

  StepRange operator-(StepRange other) const { return {low - other.high, high - other.low}; }
  int64_t magnitude() const { return std::max(-low, high); }
  bool fits(DType type) const {
    return Scalar::lowest(type).as_integer() <= low && high <= Scalar::highest(type).as_integer();
  }
};

/// `(steps - zero) * scale`. All have the factor's shape.
struct QuantizedFactor {
  Value steps;  ///< Integers of at most 8 bits.
  Value zero;   ///< int32.
  std::optional<Value> scale;
  /// A narrow float that the scaled value is rounded to, and so is no multiple of the scale.
  std::optional<DType> rounding;
  StepRange step_range;
  StepRange zero_range;

  StepRange range() const { return step_range - zero_range; }
  bool has_zero() const { return zero_range.magnitude() != 0; }
  /// `steps - zero`.
  Value centred(DType type) const { return cast(cast(steps, DType::I32) - zero, type); }
};

/// `x` is in a simplified graph, to which this may add nodes.
std::optional<QuantizedFactor> match_quantized(Value x);

/// The constant that `x` is, or is a view of.
const Constant* constant_viewed_by(Value x);

}  // namespace ferrule
