// The roundings of fixed-point arithmetic. An importer writes them with these functions, and a
// schedule that has cheaper forms of them knows them by the same.
#pragma once

#include <cstdint>

#include "graph/expr.hpp"

namespace ferrule {

inline Expr int32(int64_t value) { return Scalar::integer(DType::I32, value); }
inline Expr operator<<(const Expr& x, const Expr& bits) { return apply(Op::ShiftLeft, {x, bits}); }
inline Expr operator>>(const Expr& x, const Expr& bits) { return apply(Op::ShiftRight, {x, bits}); }
inline Expr least(const Expr& a, const Expr& b) { return apply(Op::Min, {a, b}); }
inline Expr greatest(const Expr& a, const Expr& b) { return apply(Op::Max, {a, b}); }

/// `a * b / 2^31`, with ties rounded up. They are not both -2^31.
Expr multiply_high(const Expr& a, const Expr& b);
/// `x / 2^bits`, with ties rounded away from zero, for up to 31 bits.
Expr shift_rounding(const Expr& x, const Expr& bits);

/// The int32 nearest to a float, with ties rounded away from zero. It saturates.
Expr nearest_integer(const Expr& x);

}  // namespace ferrule
