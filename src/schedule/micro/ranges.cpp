#include "schedule/micro/ranges.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "schedule/leaves.hpp"
#include "schedule/micro/tables.hpp"

namespace ferrule::micro {
namespace {

long double number_of(Scalar value) {
  const int64_t bits = value.as_integer();
  return value.dtype() == DType::U64 ? static_cast<long double>(static_cast<uint64_t>(bits))
                                     : static_cast<long double>(bits);
}

Range either(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Range range_of(const Array& values) {
  std::optional<Range> range;
  for (int64_t i = 0; i < values.size(); ++i) {
    const long double number = number_of(element(values, i));
    range = either(range.value_or(Range{number, number}), {number, number});
  }
  return range.value_or(Range{});
}

/// For a function that is monotonic in each operand while the other stands still.
Range at_corners(Range a, Range b, const auto& function) {
  const auto [low, high] = std::minmax({function(a.low, b.low), function(a.low, b.high),
                                        function(a.high, b.low), function(a.high, b.high)});
  return {low, high};
}

Range shifted(Range x, Range bits, int direction) {
  return at_corners(x, bits, [&](long double value, long double count) {
    return std::floor(std::ldexp(value, direction * static_cast<int>(count)));
  });
}

}  // namespace

Range Range::of(DType type) {
  return {number_of(Scalar::lowest(type)), number_of(Scalar::highest(type))};
}

Range Ranges::operator()(const Expr& value) {
  if (const auto found = known_.find(value.identity()); found != known_.end())
    return found->second.second;
  // An integer that does not fit has wrapped.
  const std::optional<Range> inferred = infer(value);
  const Range range =
      inferred && inferred->fits(value.dtype()) ? *inferred : Range::of(value.dtype());
  known_.emplace(value.identity(), std::pair(value, range));
  return range;
}

std::optional<Range> Ranges::infer(const Expr& value) {
  if (const auto* literal = value.as<Scalar>())
    return Range{number_of(*literal), number_of(*literal)};
  if (const auto* index = value.as<expr::Index>()) {
    return Range{static_cast<long double>(index->value.lowest()),
                 static_cast<long double>(index->value.highest())};
  }
  if (const auto* read = value.as<expr::Read>()) {
    const auto found = layer_->weights.find(read->buffer);
    return found != layer_->weights.end() ? std::optional(range_of(found->second)) : std::nullopt;
  }
  if (const Op* op = value.as<Op>())
    return is_constant(*layer_, value) && !value.is(Op::Cast)
               ? range_of(tabulate(*layer_, value).values)
               : infer(*op, value);
  const Range last = (*this)(value.arguments().back());
  if (value.as<expr::Guard>() != nullptr) return either((*this)(value.argument(0)), last);
  const auto* reduction = value.as<expr::Reduction>();
  if (reduction == nullptr) return last;
  if (reduction->op != Op::Add) return std::nullopt;
  const auto terms = static_cast<long double>(count_of(reduction->variables).value());
  return Range{last.low * terms, last.high * terms};
}

std::optional<Range> Ranges::infer(Op op, const Expr& value) {
  const Expr& last = value.arguments().back();
  // The bits of positive floats rise with them, and this one is between 1 and 2^101.
  if (op == Op::Bitcast && last.is(Op::Add) && last.argument(1).as<Scalar>() != nullptr &&
      magnitude(last) < HUGE_VAL &&
      last.argument(1).as<Scalar>()->as_real() > 2 * magnitude(last.argument(0)) + 1)
    return Range{std::bit_cast<int32_t>(1.0F), std::bit_cast<int32_t>(0x1p101F)};
  if (is_float(last.dtype())) return std::nullopt;
  const Range a = (*this)(value.argument(0));
  const Range b = (*this)(last);
  const bool is_count = b.is_within({0, size_of(last.dtype()) * 8.0L - 1});
  switch (op) {
    case Op::Cast: return a;
    case Op::Neg: return Range{-a.high, -a.low};
    case Op::Add: return Range{a.low + b.low, a.high + b.high};
    case Op::Sub: return Range{a.low - b.high, a.high - b.low};
    case Op::Mul: return at_corners(a, b, std::multiplies());
    case Op::Min: return Range{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Max: return Range{std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::And: return b.low >= 0 ? std::optional(Range{0, b.high}) : std::nullopt;
    case Op::ShiftLeft: return is_count ? std::optional(shifted(a, b, 1)) : std::nullopt;
    case Op::ShiftRight: return is_count ? std::optional(shifted(a, b, -1)) : std::nullopt;
    case Op::Less: return Range{a.high < b.low ? 1.0L : 0, a.low < b.high ? 1.0L : 0};
    case Op::Select: return either((*this)(value.argument(1)), b);
    default: return std::nullopt;
  }
}

double Ranges::magnitude(const Expr& value) {
  if (const auto found = magnitudes_.find(value.identity()); found != magnitudes_.end())
    return found->second.second;
  // Far below the largest float32, no rounding can overflow. A NaN is no bound.
  const double inferred = value.dtype() == DType::F32 ? infer_magnitude(value) : HUGE_VAL;
  const double bound = inferred < 0x1p100 ? inferred : HUGE_VAL;
  magnitudes_.emplace(value.identity(), std::pair(value, bound));
  return bound;
}

double Ranges::infer_magnitude(const Expr& value) {
  if (is_constant(*layer_, value)) {
    const Array values = tabulate(*layer_, value).values;
    double most = 0;
    for (const float number : values.elements<float>())
      most = std::isnan(number) ? HUGE_VAL : std::max<double>(most, std::abs(number));
    return most;
  }
  if (value.as<Op>() == nullptr) return HUGE_VAL;
  const auto of = [&](int position) { return magnitude(value.argument(position)); };
  switch (*value.as<Op>()) {
    case Op::Cast: {
      if (!is_integer(value.argument(0).dtype())) return HUGE_VAL;
      const Range range = (*this)(value.argument(0));
      return static_cast<double>(std::max(-range.low, range.high));
    }
    case Op::Add:
    case Op::Sub: return of(0) + of(1);
    case Op::Mul: return of(0) * of(1);
    case Op::MulAdd: return of(0) * of(1) + of(2);
    case Op::Div:
      return is_constant(*layer_, value.argument(1))
                 ? of(0) * magnitude(value.like(1) / value.argument(1))
                 : HUGE_VAL;
    case Op::Min:
    case Op::Max: return std::max(of(0), of(1));
    default: return HUGE_VAL;
  }
}

}  // namespace ferrule::micro
