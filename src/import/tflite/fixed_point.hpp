// The int32 arithmetic of LiteRT's reference kernels, rounding for rounding.
//
// A number in Qn has n integer bits, a sign and 31 - n fraction bits. Expressions fold their
// literals, so the same functions serve at compile time.
#pragma once

#include <cstdint>

#include "graph/fixed_point.hpp"

namespace ferrule::tflite {

/// The factor `significand * 2^exponent`, with the significand in Q0.
struct Multiplier {
  int32_t significand = 0;
  int exponent = 0;
};

/// Refuses a factor that would shift every bit out of an int32.
Multiplier to_multiplier(double factor);

/// `x * significand * 2^(left - right)`, rounded twice: by `multiply_high`, and then by
/// `shift_rounding`.
Expr rescale(const Expr& x, const Expr& significand, const Expr& left, const Expr& right);
Expr rescale(const Expr& x, const Expr& significand, const Expr& exponent);
Expr rescale(const Expr& x, Multiplier multiplier);

/// The position of the highest bit that is set in a positive number.
Expr floor_log2(const Expr& x);

}  // namespace ferrule::tflite
