#include "schedule/micro/arithmetic.hpp"

#include "loops/elementary.hpp"
#include "loops/value_ranges.hpp"
#include "schedule/micro/ranges.hpp"
#include "schedule/micro/real_scale.hpp"
#include "schedule/micro/tables.hpp"
#include "schedule/patterns.hpp"

namespace ferrule::micro {
namespace {

constexpr int64_t kHalf = 1 << 30;
/// Half of what the rounder can take, which leaves room for roundings on the way.
constexpr double kMaxRounded = 0x1p21;

class Simplifier {
 public:
  Simplifier(Layer& layer, Core core) : layer_(layer), core_(core), range_(layer) {}

  /// Each rule sees whole forms that the later ones take apart.
  Expr run(Expr value) {
    for (const auto rule : {&Simplifier::scale_without_floats, &Simplifier::clamp_as_integer,
                            &Simplifier::round_under_rectifier, &Simplifier::round_any_sign,
                            &Simplifier::saturate_last, &Simplifier::drop_idle_steps,
                            &Simplifier::join_constant_terms, &Simplifier::use_high_product}) {
      value =
          transform(value, [&](const Expr& node) { return (this->*rule)(node).value_or(node); });
    }
    return fold_tables(layer_, cheapen_conversions(expand_elementary_functions(value)));
  }

 private:
  using Result = std::optional<Expr>;

  Result scale_without_floats(const Expr& node) {
    const std::optional<Clamp> clamp = match_clamp(node);
    return clamp ? scale_in_integers(layer_, *clamp) : std::nullopt;
  }

  /// Adding 1.5 * 2^23 rounds a small float32, and leaves the integer in its low bits. An integer
  /// is far cheaper to clamp.
  Result clamp_as_integer(const Expr& node) {
    const std::optional<Clamp> clamp = match_quantizer(node);
    if (!clamp || range_.magnitude(clamp->value) > kMaxRounded) return std::nullopt;
    const Expr rounder = clamp->value.like(0x1.8p23);
    const Expr steps = bitcast(clamp->value + rounder, DType::I32) - bitcast(rounder, DType::I32);
    return Clamp{steps, clamp->low, clamp->high}.build();
  }

  /// A channel whose multiplier is 0 would keep all the others from the cheap forms. A half that is
  /// shifted out gives 0 as well.
  Operands without_dead_channels(const Operands& shift) {
    const std::optional<Operands> product = match_multiply_high(shift.first);
    if (!product || !is_constant(layer_, product->second) || !is_constant(layer_, shift.second) ||
        range_(product->second).low != 0 || !range_(product->first).has_room(2))
      return shift;
    const Expr is_dead = equal(product->second, int32(0));
    return {multiply_high(product->first, select(is_dead, int32(kHalf), product->second)),
            select(is_dead, int32(31), shift.second)};
  }

  /// Shifts out all bits but one, and rounds on that. Ties go up, so a negative value first
  /// loses 1.
  Result round_in_two_shifts(const Expr& node, bool has_sign) {
    const std::optional<Operands> shift = match_shift_rounding(node);
    if (!shift) return std::nullopt;
    const auto [x, bits] = without_dead_channels(*shift);
    if (!range_(bits).is_within({1, 31}) || !range_(x).has_room(1)) return std::nullopt;
    const Expr biased = has_sign && range_(x).low < 0 ? x + (x >> int32(31)) : x;
    return ((biased >> (bits - int32(1))) + int32(1)) >> int32(1);
  }

  /// How a negative value is rounded doesn't matter if it then becomes 0.
  Result round_under_rectifier(const Expr& node) {
    if (!node.is(Op::Max) || literal_of(node.argument(1)).value_or(-1) < 0) return std::nullopt;
    const Result rounded = round_in_two_shifts(node.argument(0), false);
    return rounded ? Result(greatest(*rounded, node.argument(1))) : std::nullopt;
  }

  Result round_any_sign(const Expr& node) { return round_in_two_shifts(node, true); }

  /// Moves a zero point inside its clamp, which makes that one instruction, and into the rounding.
  Result saturate_last(const Expr& node) {
    if (!node.is(Op::Add)) return std::nullopt;
    const std::optional<Clamp> inner = match_clamp(node.argument(0));
    const std::optional<int64_t> zero = literal_of(node.argument(1));
    if (!inner || !zero) return std::nullopt;
    const Expr& x = inner->value;
    Clamp outer{x + int32(*zero), inner->low + *zero, inner->high + *zero};
    if (!outer.is_int8() || !range_(x).has_room(std::abs(*zero))) return std::nullopt;
    if (x.is(Op::ShiftRight) && x.argument(1) == int32(1) &&
        range_(x.argument(0)).has_room(2 * std::abs(*zero)))
      outer.value = (x.argument(0) + int32(2 * *zero)) >> int32(1);
    return outer.build();
  }

  Result drop_idle_steps(const Expr& node) {
    if (const auto* lookup = node.as<expr::Lookup>()) {
      const auto last = static_cast<long double>(lookup->extent.value() - 1);
      if (!range_(node.argument(0)).is_within({0, last})) return std::nullopt;
      return Expr(node.dtype(), expr::Lookup{lookup->variable, lookup->extent, ""},
                  node.arguments());
    }
    if (node.as<Op>() == nullptr || !is_integer(node.argument(0).dtype())) return std::nullopt;
    const Expr& x = node.argument(0);
    if ((node.is(Op::ShiftLeft) || node.is(Op::ShiftRight)) && literal_of(node.argument(1)) == 0)
      return x;
    if (node.is(Op::Less) && range_(node).high == 0) return Scalar::integer(DType::Bool, 0);
    // An int64 keeps the cast from int32 by which its products are known.
    if (node.is(Op::Cast) && node.dtype() != DType::I64 && !is_storage_only(node.dtype()) &&
        x.is(Op::Cast) && is_integer(x.argument(0).dtype()) &&
        range_(x.argument(0)).fits(x.dtype()))
      return cast(x.argument(0), node.dtype());
    return std::nullopt;
  }

  /// (x - a) + b is x + (b - a), so a bias takes in what a zero point adds to the sum.
  Result join_constant_terms(const Expr& node) {
    const auto addend_of = [&](const Expr& sum) -> Result {
      if ((!sum.is(Op::Add) && !sum.is(Op::Sub)) || !is_constant(layer_, sum.argument(1)))
        return std::nullopt;
      return sum.is(Op::Add) ? sum.argument(1) : -sum.argument(1);
    };
    const Result outer = node.dtype() == DType::I32 ? addend_of(node) : std::nullopt;
    if (!outer) return std::nullopt;
    const Expr& x = node.argument(0);
    const Result inner = addend_of(x);
    if (inner && is_constant(layer_, *inner + *outer)) return x.argument(0) + (*inner + *outer);
    return x.as<expr::Reduction>() != nullptr ? Result(x + *outer) : std::nullopt;
  }

  /// x * m / 2^31 is x + x * (2 m - 2^32) / 2^32, and the last factor is 2 m as it wraps.
  Result use_high_product(const Expr& node) {
    const std::optional<Operands> product = match_multiply_high(node);
    if (!product || core_ == Core::Portable) return std::nullopt;
    const auto& [x, m] = *product;
    if (range_(m).low >= kHalf) return HighProduct{x, m + m, x}.build();
    if (range_(x).has_room(kHalf)) return HighProduct{x + x, m, int32(0)}.build();
    return std::nullopt;
  }

  Layer& layer_;
  Core core_;
  Ranges range_;
};

}  // namespace

void simplify_arithmetic(Layer& layer, Core core) {
  Simplifier simplifier(layer, core);
  for (Stage& stage : layer.kernel.stages) stage.value = simplifier.run(stage.value);
}

}  // namespace ferrule::micro
