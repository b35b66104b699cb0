#include "passes/quantized_factor.hpp"

#include <algorithm>
#include <cmath>

#include "passes/rewrite.hpp"

namespace ferrule {
namespace {

/// Far more nodes than any exporter puts between a tensor's steps and their product.
constexpr int kMaxDepth = 12;
/// Every zero point of 8 bits, signed or not.
constexpr StepRange kZeroPoints{-128, 255};

bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }

/// Whether the type holds the difference of any step and any zero point.
bool holds_differences(DType type) {
  return type == DType::F32 || type == DType::F64 || (is_signed(type) && size_of(type) > 1);
}

/// An argument of the operator at the root of a map.
Value argument_of(Value x, int position) {
  const Expr& part = x.node().as<Map>()->body.argument(position);
  if (const auto* operand = part.as<expr::Operand>()) return x.operand(operand->position);
  if (part.as<Scalar>() != nullptr) return generate(x.graph(), x.shape(), part);
  std::vector<Value> operands;
  for (const NodeId id : x.node().operands) operands.emplace_back(x.graph(), id);
  return x.graph().add(Map{part}, operands, {part.dtype(), x.shape()});
}

/// Nothing if the number is no zero point.
std::optional<StepRange> including(std::optional<StepRange> range, Scalar number) {
  const double value = number.as_real();
  if (!range || value != std::trunc(value) || value < kZeroPoints.low || value > kZeroPoints.high)
    return std::nullopt;
  const auto whole = static_cast<int64_t>(value);
  return StepRange{std::min(range->low, whole), std::max(range->high, whole)};
}

constexpr StepRange kNothing{kZeroPoints.high, kZeroPoints.low};

template <class T>
StepRange range_of_bytes(const Array& values) {
  const auto [low, high] = std::ranges::minmax(values.elements<T>());
  return {low, high};
}

std::optional<StepRange> range_of(const Array& values) {
  if (values.dtype() == DType::I8) return range_of_bytes<int8_t>(values);
  if (values.dtype() == DType::U8) return range_of_bytes<uint8_t>(values);
  std::optional<StepRange> range = kNothing;
  for (int64_t i = 0; range && i < values.size(); ++i) range = including(range, element(values, i));
  return range;
}

/// Nothing unless every element is sure to be a step or a zero point.
std::optional<StepRange> range_of(Value x, int depth = 0) {
  const Node& node = x.node();
  if (depth > kMaxDepth || is_empty(x.shape())) return std::nullopt;
  if (const auto* constant = node.as<Constant>()) return range_of(constant->value);
  if (const auto* view = node.as<View>()) {
    const std::optional<StepRange> inside = range_of(x.operand(0), depth + 1);
    return view->access.guards.empty() ? inside : including(inside, view->fill);
  }
  if (const Scalar* literal = literal_of(node)) return including(kNothing, *literal);
  if (holds_steps(x.dtype()))
    return StepRange{Scalar::lowest(x.dtype()).as_integer(),
                     Scalar::highest(x.dtype()).as_integer()};
  const auto* map = node.as<Map>();
  if (map != nullptr && map->body.is(Op::Cast) && holds_differences(x.dtype()))
    return range_of(argument_of(x, 0), depth + 1);
  return std::nullopt;
}

Value filled_like(Value x, int64_t number) {
  return generate(x.graph(), x.shape(), Scalar::integer(DType::I32, number));
}

std::optional<QuantizedFactor> match(Value x, int depth);

std::optional<QuantizedFactor> match_map(Value x, const Expr& body, int depth) {
  if (!body.is(Op::Cast) && !body.is(Op::Sub) && !body.is(Op::Mul)) return std::nullopt;
  std::optional<QuantizedFactor> factor = match(argument_of(x, 0), depth);
  if (is_half(x.dtype())) {
    if (!factor || factor->rounding || body.argument(0).dtype() != DType::F32) return std::nullopt;
    factor->rounding = x.dtype();
    return factor;
  }
  if (factor && factor->rounding)
    return body.is(Op::Cast) && x.dtype() == DType::F32 ? factor : std::nullopt;
  if (body.is(Op::Cast)) return factor && !factor->scale ? factor : std::nullopt;
  if (body.is(Op::Sub)) {
    const Value zero = argument_of(x, 1);
    const std::optional<StepRange> range = range_of(zero);
    if (!factor || factor->scale || factor->has_zero() || !range) return std::nullopt;
    factor->zero = range->low == range->high ? filled_like(x, range->low) : cast(zero, DType::I32);
    factor->zero_range = *range;
    return factor;
  }
  if (!is_float(x.dtype())) return std::nullopt;
  const Value scale = argument_of(x, factor ? 1 : 0);
  if (!factor) factor = match(argument_of(x, 1), depth);
  if (!factor || factor->rounding) return std::nullopt;
  factor->scale = factor->scale ? *factor->scale * scale : scale;
  return factor;
}

std::optional<QuantizedFactor> match(Value x, int depth) {
  if (holds_steps(x.dtype())) {
    const std::optional<StepRange> range = range_of(x);
    if (!range) return std::nullopt;
    return QuantizedFactor{.steps = x, .zero = filled_like(x, 0), .step_range = *range};
  }
  if (depth > kMaxDepth || (!holds_differences(x.dtype()) && !is_half(x.dtype())))
    return std::nullopt;
  if (const auto* map = x.node().as<Map>()) return match_map(x, map->body, depth + 1);
  const auto* view = x.node().as<View>();
  if (view == nullptr || !view->access.guards.empty()) return std::nullopt;
  std::optional<QuantizedFactor> factor = match(x.operand(0), depth + 1);
  if (!factor) return std::nullopt;
  const auto viewed = [&](Value part) {
    return composed_view(part, x.shape(), view->access.indices);
  };
  factor->steps = viewed(factor->steps);
  factor->zero = viewed(factor->zero);
  if (factor->scale) factor->scale = viewed(*factor->scale);
  return factor;
}

}  // namespace

std::optional<QuantizedFactor> match_quantized(Value x) { return match(x, 0); }

const Constant* constant_viewed_by(Value x) {
  while (x.node().is<View>()) x = x.operand(0);
  return x.node().as<Constant>();
}

}  // namespace ferrule
