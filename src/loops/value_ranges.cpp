#include "loops/value_ranges.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>

namespace ferrule {
namespace {

/// float32 holds every whole number up to twice this, and so the sum of any two below it.
constexpr double kSmall = 1 << 22;
/// Adding this to a small float32 rounds it, and leaves it as an integer in the low bits.
constexpr double kRounder = 3 * kSmall;

/// Bounds on a value that is never NaN.
struct Range {
  double low = 0;
  double high = 0;
  bool is_whole = false;

  bool is_small() const { return -kSmall < low && high < kSmall; }
  bool fits(DType type) const {
    return Scalar::lowest(type).as_real() <= low && high <= Scalar::highest(type).as_real();
  }
};

class Ranges {
 public:
  std::optional<Range> of(const Expr& value) {
    const auto found = known_.find(value.identity());
    if (found != known_.end()) return found->second.second;
    std::optional<Range> range = infer(value);
    // An integer that does not fit has wrapped.
    if (is_integer(value.dtype()) && !(range && range->fits(value.dtype()))) {
      range = {Scalar::lowest(value.dtype()).as_real(), Scalar::highest(value.dtype()).as_real(),
               true};
    }
    known_.emplace(value.identity(), std::pair(value, range));
    return range;
  }

  bool is_small_and_whole(const Expr& value) {
    const std::optional<Range> range = of(value);
    return range && range->is_whole && range->is_small();
  }

  bool converts_exactly(const Expr& value, DType type) {
    return is_small_and_whole(value) && of(value).value().fits(type);
  }

 private:
  std::optional<Range> infer(const Expr& value) {
    if (!is_integer(value.dtype()) && value.dtype() != DType::F32) return std::nullopt;
    if (const auto* literal = value.as<Scalar>()) {
      const double number = literal->as_real();
      if (std::isnan(number)) return std::nullopt;
      return Range{number, number, number == std::trunc(number)};
    }
    if (value.as<Op>() == nullptr) return std::nullopt;
    const Expr& x = value.argument(0);
    const Expr& y = value.arguments().back();
    const std::optional<Range> b = of(y);
    if (!b) return std::nullopt;
    // `y < z ? z : y` is at least y, even where z is NaN.
    if (value.is(Op::Select) && x.is(Op::Less) && x.argument(0) == y &&
        x.argument(1) == value.argument(1))
      return Range{b->low, HUGE_VAL};
    const std::optional<Range> a = of(x);
    if (!a) return std::nullopt;
    const bool is_whole = a->is_whole && b->is_whole;
    const bool is_exact = is_small_and_whole(x) && is_small_and_whole(y);
    switch (*value.as<Op>()) {
      case Op::Cast: return is_exact ? a : std::nullopt;
      case Op::Round: return Range{std::floor(a->low), std::ceil(a->high), true};
      case Op::Min: return Range{std::min(a->low, b->low), std::min(a->high, b->high), is_whole};
      case Op::Max: return Range{std::max(a->low, b->low), std::max(a->high, b->high), is_whole};
      case Op::Add:
        if (is_exact) return Range{a->low + b->low, a->high + b->high, true};
        break;
      case Op::Sub:
        if (is_exact) return Range{a->low - b->high, a->high - b->low, true};
        break;
      default: break;
    }
    return std::nullopt;
  }

  /// Each entry keeps its node alive, so that no other takes its address.
  std::unordered_map<const void*, std::pair<Expr, std::optional<Range>>> known_;
};

/// A value as `base + offset`, where the offset is a literal.
struct Shifted {
  Expr base;
  Expr offset;
};

std::optional<Shifted> as_shifted(const Expr& value) {
  if ((!value.is(Op::Add) && !value.is(Op::Sub)) || value.argument(1).as<Scalar>() == nullptr)
    return std::nullopt;
  const Expr& number = value.argument(1);
  return Shifted{value.argument(0), value.is(Op::Add) ? number : number.like(0) - number};
}

/// (x + a) + b is x + (a + b), among integers and wherever floats are exact.
Expr join_offsets(const Expr& node, Ranges& ranges) {
  const std::optional<Shifted> outer = as_shifted(node);
  const std::optional<Shifted> inner = outer ? as_shifted(outer->base) : std::nullopt;
  if (!outer || !inner) return node;
  // Only a sum with a zero may be -0, and only a final sum with 0 gets rid of it.
  const bool is_exact =
      is_integer(node.dtype()) ||
      (ranges.is_small_and_whole(node) && ranges.is_small_and_whole(outer->base) &&
       outer->base.is(Op::Add) && inner->offset != node.like(-0.0));
  return is_exact ? inner->base + (inner->offset + outer->offset) : node;
}

Expr shorten_cast(const Expr& x, DType type, Ranges& ranges) {
  if (is_integer(x.dtype()) && (is_integer(type) || type == DType::F32)) {
    if (x.is(Op::Cast) && ranges.converts_exactly(x.argument(0), x.dtype())) {
      const Expr& source = x.argument(0);
      if (is_integer(source.dtype())) return shorten_cast(source, type, ranges);
      // Adding zero makes -0 what an integer would give.
      if (type == DType::F32) return source + source.like(0);
    }
    const std::optional<Shifted> sum = as_shifted(x);
    if (type == DType::F32 && sum && sum->base.is(Op::Cast) &&
        is_float(sum->base.argument(0).dtype()) && ranges.is_small_and_whole(x) &&
        ranges.is_small_and_whole(sum->base))
      return join_offsets(shorten_cast(sum->base, type, ranges) + cast(sum->offset, type), ranges);
  }
  return cast(x, type);
}

Expr cast_by_bits(const Expr& node, Ranges& ranges) {
  if (!node.is(Op::Cast) || !is_integer(node.dtype()) || node.argument(0).dtype() != DType::F32 ||
      !ranges.converts_exactly(node.argument(0), node.dtype()))
    return node;
  const Expr& x = node.argument(0);
  const Expr rounder = x.like(kRounder);
  const Expr sum = (x.is(Op::Round) ? x.argument(0) : x) + rounder;
  return cast(bitcast(sum, DType::I32) - bitcast(rounder, DType::I32), node.dtype());
}

}  // namespace

Expr cheapen_conversions(const Expr& root) {
  Ranges ranges;
  const Expr shortened = transform(root, [&](const Expr& node) {
    return node.is(Op::Cast) ? shorten_cast(node.argument(0), node.dtype(), ranges)
                             : join_offsets(node, ranges);
  });
  return transform(shortened, [&](const Expr& node) {
    return join_offsets(cast_by_bits(node, ranges), ranges);
  });
}

}  // namespace ferrule
