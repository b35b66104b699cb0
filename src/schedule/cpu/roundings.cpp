#include "schedule/cpu/roundings.hpp"

#include "schedule/patterns.hpp"

namespace ferrule::cpu {
namespace {

/// Where a rectifier follows, only what it lets through needs rounding.
Expr round_after_rectifier(const Expr& node) {
  if (!node.is(Op::Max) || literal_of(node.argument(1)) != 0) return node;
  const std::optional<Operands> shift = match_shift_rounding(node.argument(0));
  if (!shift) return node;
  // As an unsigned number, the sum cannot wrap.
  const Expr x = bitcast(greatest(shift->first, int32(0)), DType::U32);
  const Expr bits = bitcast(shift->second, DType::U32);
  const Expr half = (x.like(1) << bits) >> x.like(1);
  return bitcast((x + half) >> bits, DType::I32);
}

/// The coarser operand of every addition is multiplied by one half.
Expr halve_by_shifting(const Expr& node) {
  const std::optional<Operands> product = match_multiply_high(node);
  if (!product || literal_of(product->second) != 1 << 30) return node;
  return product->first - (product->first >> int32(1));
}

}  // namespace

Expr cheapen_roundings(const Expr& root) {
  return transform(root,
                   [](const Expr& node) { return halve_by_shifting(round_after_rectifier(node)); });
}

}  // namespace ferrule::cpu
