#include "schedule/patterns.hpp"

namespace ferrule {
namespace {

/// Follows first arguments through these operators.
std::optional<Expr> beneath(Expr node, std::initializer_list<Op> operators) {
  for (const Op op : operators) {
    if (!node.is(op)) return std::nullopt;
    node = Expr(node.argument(0));
  }
  return node;
}

/// The int32 that an int64 was widened from.
std::optional<Expr> narrowed(const Expr& wide) {
  if (const std::optional<int64_t> number = literal_of(wide)) return int32(*number);
  return wide.is(Op::Cast) && wide.argument(0).dtype() == DType::I32
             ? std::optional(wide.argument(0))
             : std::nullopt;
}

/// The factors of what may be a rounded part of a 64-bit product.
std::optional<Operands> factors_of(const Expr& node) {
  const std::optional<Expr> product = beneath(node, {Op::Cast, Op::ShiftRight, Op::Add});
  if (!product || !product->is(Op::Mul)) return std::nullopt;
  const std::optional<Expr> a = narrowed(product->argument(0));
  const std::optional<Expr> b = narrowed(product->argument(1));
  return a && b ? std::optional(Operands{*a, *b}) : std::nullopt;
}

}  // namespace

std::optional<int64_t> literal_of(const Expr& node) {
  const auto* literal = node.as<Scalar>();
  return literal != nullptr && is_integer(node.dtype()) ? std::optional(literal->as_integer())
                                                        : std::nullopt;
}

std::optional<Operands> match_multiply_high(const Expr& node) {
  std::optional<Operands> factors = factors_of(node);
  return factors && node == multiply_high(factors->first, factors->second) ? factors : std::nullopt;
}

std::optional<Operands> match_shift_rounding(const Expr& node) {
  if (node.dtype() != DType::I32 || !beneath(node, {Op::Add, Op::ShiftRight})) return std::nullopt;
  const Operands operands{node.argument(0).argument(0), node.argument(0).argument(1)};
  return node == shift_rounding(operands.first, operands.second) ? std::optional(operands)
                                                                 : std::nullopt;
}

std::optional<Expr> match_nearest_integer(const Expr& node) {
  std::optional<Expr> real = beneath(node, {Op::Cast, Op::Add});
  return real && is_float(real->dtype()) && node == nearest_integer(*real) ? real : std::nullopt;
}

std::optional<Clamp> match_clamp(const Expr& node) {
  const std::optional<Expr> value = beneath(node, {Op::Min, Op::Max});
  if (!value || node.dtype() != DType::I32) return std::nullopt;
  const std::optional<int64_t> low = literal_of(node.argument(0).argument(1));
  const std::optional<int64_t> high = literal_of(node.argument(1));
  return low && high && *low <= *high ? std::optional(Clamp{*value, *low, *high}) : std::nullopt;
}

std::optional<Clamp> match_quantizer(const Expr& node) {
  const std::optional<Expr> floor = beneath(node, {Op::Cast, Op::Round, Op::Min});
  if (!floor || !floor->is(Op::Select) || floor->dtype() != DType::F32) return std::nullopt;
  const Expr& x = floor->argument(1);
  const std::optional<int64_t> low = literal_of(cast(floor->argument(2), DType::I16));
  const std::optional<int64_t> high =
      literal_of(cast(node.argument(0).argument(0).argument(1), DType::I16));
  if (!low || !high || *low > *high) return std::nullopt;
  const Expr lowest = cast(int32(*low), DType::F32);
  const Expr clamped = least(select(less(lowest, x), x, lowest), cast(int32(*high), DType::F32));
  return node == cast(apply(Op::Round, {clamped}), DType::I32)
             ? std::optional(Clamp{x, *low, *high})
             : std::nullopt;
}

Expr HighProduct::build() const {
  const Expr product = cast(a, DType::I64) * cast(b, DType::I64);
  return addend + cast((product + product.like(0x1p31)) >> product.like(32), DType::I32);
}

std::optional<HighProduct> match_high_product(const Expr& node) {
  if (node.dtype() != DType::I32) return std::nullopt;
  const bool is_sum = node.is(Op::Add);
  const std::optional<Operands> factors = factors_of(is_sum ? node.argument(1) : node);
  if (!factors) return std::nullopt;
  const HighProduct product{factors->first, factors->second, is_sum ? node.argument(0) : int32(0)};
  return node == product.build() ? std::optional(product) : std::nullopt;
}

}  // namespace ferrule
