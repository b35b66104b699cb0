// Expressions that a schedule knows by their form. Each is matched by building it again from its
// supposed operands, so a match cannot mean anything else.
#pragma once

#include <optional>

#include "graph/fixed_point.hpp"

namespace ferrule {

struct Operands {
  Expr first;
  Expr second;
};

std::optional<Operands> match_multiply_high(const Expr& node);
std::optional<Operands> match_shift_rounding(const Expr& node);
/// The argument of `nearest_integer`.
std::optional<Expr> match_nearest_integer(const Expr& node);

/// `min(max(value, low), high)` of an int32.
struct Clamp {
  Expr value;
  int64_t low = 0;
  int64_t high = 0;

  Expr build() const { return least(greatest(value, int32(low)), int32(high)); }
  bool is_int8() const { return low == INT8_MIN && high == INT8_MAX; }
};

std::optional<Clamp> match_clamp(const Expr& node);

/// The int32 nearest to a float32, once that is between two whole literals, as ONNX quantises. The
/// clamp's value is the float.
std::optional<Clamp> match_quantizer(const Expr& node);

/// What loops::MultiplyHigh computes.
struct HighProduct {
  Expr a;
  Expr b;
  Expr addend;

  Expr build() const;
};

std::optional<HighProduct> match_high_product(const Expr& node);

/// The value of an integer literal.
std::optional<int64_t> literal_of(const Expr& node);

}  // namespace ferrule
