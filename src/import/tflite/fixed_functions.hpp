// The exponential, the reciprocal and the inverse root in the arithmetic of fixed_point.hpp. Their
// constants and their steps are those of LiteRT's kernels, since each step's rounding shows.
#pragma once

#include "import/tflite/fixed_point.hpp"

namespace ferrule::tflite {

/// The number `significand * 2^exponent`, with the significand in Q0.
struct Scaled {
  Expr significand;
  Expr exponent;
};

/// From Q5, for a number that is not positive, to Q0.
Expr fixed_exp(const Expr& x);
/// Of a positive number with these integer bits.
Scaled fixed_reciprocal(const Expr& x, int integer_bits);
/// Of a whole number. It is just under 1 for anything below 2.
Scaled fixed_inverse_root(const Expr& x);

}  // namespace ferrule::tflite
