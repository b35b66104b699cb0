// The int32 arithmetic of LiteRT's reference kernels, rounding for rounding.
//
// A number in Qn has n integer bits, a sign and 31 - n fraction bits. Expressions fold their
// literals, so the same functions serve at compile time.
#pragma once

#include <cstdint>

#include "graph/expr.hpp"

namespace ferrule::tflite {

/// The factor `significand * 2^exponent`, with the significand in Q0.
struct Multiplier {
  int32_t significand = 0;
  int exponent = 0;
};

/// Refuses a factor that would shift every bit out of an int32.
Multiplier to_multiplier(double factor);

inline Expr int32(int64_t value) { return Scalar::integer(DType::I32, value); }
inline Expr operator<<(const Expr& x, const Expr& bits) { return apply(Op::ShiftLeft, {x, bits}); }
inline Expr operator>>(const Expr& x, const Expr& bits) { return apply(Op::ShiftRight, {x, bits}); }
inline Expr least(const Expr& a, const Expr& b) { return apply(Op::Min, {a, b}); }
inline Expr greatest(const Expr& a, const Expr& b) { return apply(Op::Max, {a, b}); }

/// `a * b / 2^31`, with ties rounded up. They are not both -2^31.
Expr multiply_high(const Expr& a, const Expr& b);
/// `x / 2^bits`, with ties rounded away from zero, for up to 31 bits.
Expr shift_rounding(const Expr& x, const Expr& bits);

/// `x * significand * 2^(left - right)`, rounded twice: by each of the functions above.
Expr rescale(const Expr& x, const Expr& significand, const Expr& left, const Expr& right);
Expr rescale(const Expr& x, const Expr& significand, const Expr& exponent);
Expr rescale(const Expr& x, Multiplier multiplier);

/// The int32 nearest to a float, with ties rounded away from zero. It saturates.
Expr nearest_integer(const Expr& x);

/// The position of the highest bit that is set in a positive number.
Expr floor_log2(const Expr& x);

}  // namespace ferrule::tflite
