// The layouts of the floats that are narrower than float32.
//
// A cast to one rounds to the nearest value, and ties go to even. float16 rounds once, and the
// others round the nearest float32. What is then too large becomes `overflow`.
#pragma once

#include <cstdint>

#include "support/dtype.hpp"

namespace ferrule {

/// Codes are given without their sign.
struct FloatFormat {
  int fraction_bits;
  int bias;
  /// The sign's bit. float8_e8m0fnu has none, and ignores a value's sign. It has no subnormals
  /// either, and so no zero: what is too small becomes 2^-127.
  uint32_t sign;
  uint32_t largest;   ///< The code of the largest finite value.
  uint32_t overflow;  ///< Infinity if there is one, or else NaN, or else `largest`.
  /// What NaN becomes. Where this is `sign` there is no other NaN, and no negative zero; except in
  /// float4_e2m1fn, which has no NaN at all.
  uint32_t nan;

  bool has_infinity() const { return overflow != nan && overflow != largest; }
  bool has_nan() const { return overflow != largest; }
  bool has_negative_zero() const { return sign != 0 && overflow != sign; }
};

const FloatFormat& format_of(DType type);

/// The largest finite value.
double largest_of(DType type);

}  // namespace ferrule
