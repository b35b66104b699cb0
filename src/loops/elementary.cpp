#include "loops/elementary.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "loops/conversions.hpp"
#include "loops/elementary_polynomials.hpp"

namespace ferrule {
namespace {

using Polynomial = std::span<const double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// What differs between float32 and float64.
struct Precision {
  DType bits;  ///< Unsigned, since AVX2 has no arithmetic shift of 64 bits.
  int fraction_bits;
  int bias;
  /// ln 2 in two parts. The first is so short that its product with any exponent is exact.
  double ln2_high;
  double ln2_low;
  double erf_saturation;  ///< Where erf has rounded to 1.
  Polynomial exp;
  Polynomial log;
  Polynomial erf;
};

constexpr Precision kSingle{.bits = DType::U32,
                            .fraction_bits = 23,
                            .bias = 127,
                            .ln2_high = 0x1.62e4p-1,
                            .ln2_low = 0x1.7f7d1cp-20,
                            .erf_saturation = 4,
                            .exp = polynomials::kExp32,
                            .log = polynomials::kLog32,
                            .erf = polynomials::kErf32};

constexpr Precision kDouble{.bits = DType::U64,
                            .fraction_bits = 52,
                            .bias = 1023,
                            .ln2_high = 0x1.62e42fefa38p-1,
                            .ln2_low = 0x1.ef35793c7673p-45,
                            .erf_saturation = 6,
                            .exp = polynomials::kExp64,
                            .log = polynomials::kLog64,
                            .erf = polynomials::kErf64};

const Precision& precision_of(const Expr& x) { return size_of(x.dtype()) == 4 ? kSingle : kDouble; }

// Arithmetic. Min and Max pass NaN on, so clamping an argument needs no special case for it.

Expr mul_add(const Expr& a, const Expr& b, const Expr& c) { return apply(Op::MulAdd, {a, b, c}); }
Expr abs(const Expr& x) { return apply(Op::Abs, {x}); }
Expr sqrt(const Expr& x) { return apply(Op::Sqrt, {x}); }
Expr at_most(const Expr& x, double limit) { return apply(Op::Min, {x, x.like(limit)}); }
Expr clamp(const Expr& x, double low, double high) {
  return at_most(apply(Op::Max, {x, x.like(low)}), high);
}
Expr is_whole(const Expr& x) { return equal(apply(Op::Round, {x}), x); }

Expr horner(Polynomial coefficients, const Expr& x) {
  if (coefficients.size() == 1) return x.like(coefficients.front());
  return mul_add(horner(coefficients.subspan(1), x), x, x.like(coefficients.front()));
}

// Bits.

Expr bits_of(const Expr& x) { return bitcast(x, precision_of(x).bits); }
Expr mask(const Expr& bits, int64_t kept) {
  return apply(Op::And, {bits, Scalar::integer(bits.dtype(), kept)});
}

/// `magnitude`, whose sign bit is clear, with the sign of `x`.
Expr with_sign_of(const Expr& magnitude, const Expr& x) {
  const Expr sign = apply(Op::And, {bits_of(x), bits_of(x.like(-0.0))});
  return bitcast(apply(Op::Or, {bits_of(magnitude), sign}), x.dtype());
}

/// The first `count` significant bits of `x`. Products of short numbers are exact without FMA.
Expr leading_bits(const Expr& x, int count) {
  const int dropped = precision_of(x).fraction_bits + 1 - count;
  return bitcast(mask(bits_of(x), -(int64_t{1} << dropped)), x.dtype());
}

/// The power of two whose biased exponent is in the low bits of `bits`.
Expr power_of_two(const Expr& bits, DType dtype) {
  return bitcast(apply(Op::ShiftLeft, {bits, bits.like(precision_of(bits).fraction_bits)}), dtype);
}

// The exponential and its relatives.

/// x = n ln 2 + rest, with |rest| at most about ln(2) / 2.
struct Octaves {
  Expr count;  ///< An integer whose low bits are n + offset.
  Expr rest;
};

Octaves split_octaves(const Expr& x, int offset) {
  const Precision& precision = precision_of(x);
  // Adding a number whose last place is 1 rounds to an integer, and leaves that in the low bits.
  const Expr rounder = x.like(std::ldexp(1.5, precision.fraction_bits) + offset);
  const Expr sum = mul_add(x, x.like(std::numbers::log2e), rounder);
  const Expr n = sum - rounder;
  const Expr rough = mul_add(n, x.like(-precision.ln2_high), x);
  return {bits_of(sum), mul_add(n, x.like(-precision.ln2_low), rough)};
}

/// exp(r) - 1 for the rest of a split.
Expr small_expm1(const Expr& r) { return mul_add(r * r, horner(precision_of(r).exp, r), r); }

/// exp(x + correction), where the correction is tiny.
Expr exp(const Expr& x, const Expr& correction) {
  const Precision& precision = precision_of(x);
  const double limit = precision.bias + precision.fraction_bits;
  const auto [count, rest] = split_octaves(clamp(x, -limit, limit), 2 * precision.bias);
  // 2^n comes as two normal factors, so that only the last product overflows or turns denormal.
  const Expr half = apply(Op::ShiftRight, {count, count.like(1)});
  const Expr first = power_of_two(half, x.dtype());
  return mul_add(small_expm1(rest + correction), first, first) *
         power_of_two(count - half, x.dtype());
}

/// Whether `x` is clamped to where its exponential, and the nearest power of two, are normal.
bool has_normal_exp(const Expr& x) {
  const double limit = (precision_of(x).bias - 1) * std::numbers::ln2;
  const auto is_bound = [&](const Expr& node, Op op) {
    const Scalar* bound = node.is(op) ? node.argument(1).as<Scalar>() : nullptr;
    return bound != nullptr && std::abs(bound->as_real()) <= limit;
  };
  return is_bound(x, Op::Min) && is_bound(x.argument(0), Op::Max);
}

Expr exp(const Expr& x) {
  if (!has_normal_exp(x)) return exp(x, x.like(-0.0));
  const auto [count, rest] = split_octaves(x, precision_of(x).bias);
  const Expr scale = power_of_two(count, x.dtype());
  return mul_add(small_expm1(rest), scale, scale);
}

/// 1 - exp(x), with a small relative error near 0. exp(x) must be normal.
Expr one_minus_exp(const Expr& x) {
  const auto [count, rest] = split_octaves(x, precision_of(x).bias);
  const Expr scale = power_of_two(count, x.dtype());
  return mul_add(-scale, small_expm1(rest), x.like(1) - scale);
}

Expr tanh(const Expr& x) {
  const Expr gap = one_minus_exp(at_most(abs(x), 20) * x.like(-2));
  return with_sign_of(gap / (x.like(2) - gap), x);
}

Expr erf(const Expr& x) {
  const Precision& precision = precision_of(x);
  const Expr a = at_most(abs(x), precision.erf_saturation);
  return with_sign_of(one_minus_exp(mul_add(a, horner(precision.erf, a), -a)), x);
}

Expr logistic(const Expr& x) {
  const Expr one = x.like(1);
  if (x.dtype() == DType::F64) {
    const Expr small = exp(-abs(x));
    return select(less(x, x.like(0)), small, one) / (one + small);
  }
  // 2^n / (2^n + exp(-rest)). At the lower limit the biased exponent is 0, and so is the result.
  const auto [count, rest] = split_octaves(clamp(x, -88, 20), kSingle.bias);
  const Expr scale = power_of_two(count, x.dtype());
  return scale / (scale + mul_add(horner(polynomials::kLogistic32, rest), rest, one));
}

// The logarithm.

/// x = 2^exponent (1 + excess), with 1 + excess between sqrt(1/2) and sqrt(2).
struct Binade {
  Expr exponent;
  Expr excess;
};

/// For positive, finite `x`.
Binade split_binade(const Expr& x) {
  const Precision& precision = precision_of(x);
  const int shift = precision.fraction_bits;
  const double whole = std::ldexp(1, shift);  // The number whose last place is 1.
  const Expr denormal = less(x, x.like(std::ldexp(1, 1 - precision.bias)));
  const Expr normal = select(denormal, x * x.like(whole), x);

  const Expr start = bits_of(x.like(std::numbers::sqrt2 / 2));
  const Expr moved = bits_of(normal) + (bits_of(x.like(1)) - start);
  const Expr biased = apply(Op::ShiftRight, {moved, moved.like(shift)});
  const Expr origin =
      select(denormal, x.like(whole + precision.bias + shift), x.like(whole + precision.bias));
  return {bitcast(biased + bits_of(x.like(whole)), x.dtype()) - origin,
          bitcast(mask(moved, (int64_t{1} << shift) - 1) + start, x.dtype()) - x.like(1)};
}

/// For positive, finite `x`. log(1 + f) is 2 atanh(s) with s = f / (2 + f), and 2 s is f - s f.
Expr finite_log(const Expr& x) {
  const Precision& precision = precision_of(x);
  const auto [k, f] = split_binade(x);
  const Expr s = f / (f + x.like(2));
  const Expr z = s * s;
  const Expr series = mul_add(horner(precision.log, z), z, x.like(2.0 / 3));
  const Expr small = mul_add(s, mul_add(series, z, -f), k * x.like(precision.ln2_low));
  return mul_add(k, x.like(precision.ln2_high), f + small);
}

Expr log(const Expr& x) {
  const Expr positive = select(less(x, x.like(kInfinity)), finite_log(x), x);
  const Expr other = select(equal(x, x.like(0)), x.like(-kInfinity), x.like(kNan));
  return select(less(x.like(0), x), positive, other);
}

// Powers.

/// A number as the exact sum of two.
struct Wide {
  Expr high;
  Expr low;
};

/// `large` is zero or has the greater exponent.
Wide exact_sum(const Expr& large, const Expr& small) {
  const Expr sum = large + small;
  return {sum, (large - sum) + small};
}

/// The logarithm of a positive, finite float64 to 64 bits, 26 of them in the high part.
Wide wide_log(const Expr& x) {
  const auto [k, f] = split_binade(x);
  const Expr two = x.like(2);
  const Expr third = x.like(1.0 / 3);
  const Expr s = f / (f + two);

  // atanh(s) = atanh(head) + atanh(step), where head is so short that its cube is exact.
  const Expr head = leading_bits(s, 17);
  const Expr f_head = leading_bits(f, 26);
  const Expr shortfall = f - two * head - head * f_head - head * (f - f_head);
  const Expr step = shortfall / ((f + two) * (x.like(1) - head * s));
  const Expr z = head * head;
  const Expr cube = z * head;
  const Expr cubic = leading_bits(cube * x.like(2.0 / 3), 50);
  const Expr cubic_error = (two * cube - x.like(3) * cubic) * third;

  const Wide linear = exact_sum(k * x.like(kDouble.ln2_high), two * head);
  const Wide total = exact_sum(linear.high, cubic);
  const Expr low = linear.low + total.low + cubic_error + k * x.like(kDouble.ln2_low) +
                   two * mul_add(step * step * third, step, step) +
                   cube * z * horner(kDouble.log, z);
  const Expr high = leading_bits(total.high + low, 26);
  return {high, (total.high - high) + low};
}

/// For positive, finite `x`. The exponential magnifies the logarithm's error up to 745 times, so
/// that is computed with more bits than the result has.
Expr finite_pow(const Expr& x, const Expr& exponent) {
  // Past this, every power but those of 1 is zero or infinite.
  const Expr y = clamp(exponent, -0x1p64, 0x1p64);
  if (x.dtype() == DType::F32)
    return cast(exp(cast(y, DType::F64) * finite_log(cast(x, DType::F64))), DType::F32);
  const auto [high, low] = wide_log(x);
  const Expr y_head = leading_bits(y, 26);
  return exp(y_head * high, clamp(mul_add(y - y_head, high, y * low), -0x1p-10, 0x1p-10));
}

/// Cheaper forms for the exponents that models use.
std::optional<Expr> literal_pow(const Expr& x, double y) {
  if (y == 4) return (x * x) * (x * x);
  if (std::fabs(y) != 0.5 && y != 0.75) return std::nullopt;
  // Unlike sqrt, pow gives 0 for -0 and infinity for -infinity.
  const Expr root = abs(select(equal(x, x.like(-kInfinity)), x, sqrt(x)));
  const Expr power = std::fabs(y) == 0.5 ? root : root * sqrt(root);
  return y > 0 ? power : x.like(1) / power;
}

/// Has the special cases of C's pow. Each test of `y` is a Select, which a literal folds away.
Expr pow(const Expr& x, const Expr& y) {
  if (const auto* literal = y.as<Scalar>()) {
    if (std::optional<Expr> cheaper = literal_pow(x, literal->as_real())) return *cheaper;
  }
  const Expr zero = x.like(0);
  const Expr one = x.like(1);
  const Expr a = abs(x);
  const Expr ordinary = apply(Op::And, {less(zero, a), less(a, x.like(kInfinity))});
  const Expr finite = finite_pow(a, y);
  const Expr extreme = select(less(y, zero), one / a, select(less(zero, y), a, y));
  const Expr magnitude = select(ordinary, finite, extreme);

  const Expr whole = select(is_whole(y * x.like(0.5)), magnitude, with_sign_of(magnitude, x));
  const Expr fractional = select(ordinary, select(less(x, zero), x.like(kNan), finite), extreme);
  const Expr power = select(is_whole(y), whole, fractional);
  return select(equal(y, zero), one, select(equal(x, one), one, power));
}

// Sine and cosine, which are computed in float64 for either type.

constexpr int kDigitBits = 26;

/// Short numbers whose sum is x * 2 / pi, but for a multiple of 4, to as many bits as the x nearest
/// to a multiple of pi / 2 needs. This is Payne and Hanek's reduction, with selects for a table.
std::vector<Expr> quarter_turn_terms(const Expr& argument) {
  const Precision& precision = precision_of(argument);
  const bool is_single = argument.dtype() == DType::F32;
  const size_t window = is_single ? 5 : 8;
  Expr x = cast(argument, DType::F64);
  std::vector<Expr> digits;
  for (const int digit : polynomials::kTwoOverPi) digits.push_back(x.like(digit));

  // The product of a large x with the first digits is a multiple of 4, so they are skipped.
  const int last_place = precision.fraction_bits + 2;
  const auto most = static_cast<unsigned>((precision.bias - last_place) / kDigitBits);
  for (int skipped = static_cast<int>(std::bit_floor(most)); skipped > 0; skipped /= 2) {
    const Expr is_small = less(abs(x), x.like(std::ldexp(1, last_place + skipped * kDigitBits)));
    x = select(is_small, x, x * x.like(std::ldexp(1, -skipped * kDigitBits)));
    for (size_t i = 0; i + skipped < digits.size(); ++i)
      digits[i] = select(is_small, digits[i], digits[i + skipped]);
  }

  const Expr head = leading_bits(x, kDigitBits);
  std::vector<Expr> terms;
  for (const Expr& part : is_single ? std::vector{x} : std::vector{head, x - head}) {
    for (size_t i = 0; i < window; ++i) {
      const int place = -static_cast<int>(i + 1) * kDigitBits;
      const Expr exact = part * (digits[i] * x.like(std::ldexp(1, place)));
      terms.push_back(mul_add(apply(Op::Round, {exact * x.like(0.25)}), x.like(-4), exact));
    }
  }
  return terms;
}

/// Takes from each term its multiples of 2^place, and returns the sum of those, which is exact.
Expr take_leading_sum(std::vector<Expr>& terms, int place) {
  const Expr rounder = terms.front().like(std::ldexp(1.5, kDouble.fraction_bits + place));
  Expr sum = rounder.like(-0.0);
  for (Expr& term : terms) {
    const Expr leading = (term + rounder) - rounder;
    sum = sum + leading;
    term = term - leading;
  }
  return sum;
}

/// sin(x + quarter_turns * pi / 2)
Expr shifted_sin(const Expr& x, int quarter_turns) {
  const bool is_single = x.dtype() == DType::F32;
  std::vector<Expr> terms = quarter_turn_terms(x);
  const Expr coarse = take_leading_sum(terms, -46);
  const Expr rounder = coarse.like(std::ldexp(1.5, kDouble.fraction_bits) + quarter_turns);
  const Expr quadrant = coarse + rounder;
  Wide rest{coarse - (quadrant - rounder), coarse.like(-0.0)};
  if (!is_single) rest = exact_sum(rest.high, take_leading_sum(terms, -92));
  for (const Expr& term : terms) rest.low = rest.low + term;

  const Expr r = rest.high + rest.low;
  const Expr z = r * r;
  const Polynomial odd = is_single ? Polynomial(polynomials::kSin32) : polynomials::kSin64;
  const Polynomial even = is_single ? Polynomial(polynomials::kCos32) : polynomials::kCos64;
  const Expr sine = mul_add(r, r.like(std::numbers::pi / 2), r * z * horner(odd, z));
  const Expr cosine = mul_add(z, horner(even, z), r.like(1));
  const Expr bits = bits_of(quadrant);
  const Expr value = select(equal(mask(bits, 1), bits.like(0)), sine, cosine);
  return cast(select(equal(mask(bits, 2), bits.like(0)), value, -value), x.dtype());
}

Expr sin(const Expr& x) { return select(less(abs(x), x.like(0x1p-27)), x, shifted_sin(x, 0)); }

}  // namespace

Expr expand_elementary_functions(const Expr& root) {
  return transform(root, [](const Expr& node) {
    const Op* op = node.as<Op>();
    if (op == nullptr) return node;
    const Expr& x = node.argument(0);
    switch (*op) {
      case Op::Cast: return expand_cast(x, node.dtype());
      case Op::Exp: return exp(x);
      case Op::Log: return log(x);
      case Op::Tanh: return tanh(x);
      case Op::Erf: return erf(x);
      case Op::Sin: return sin(x);
      case Op::Cos: return shifted_sin(x, 1);
      case Op::Logistic: return logistic(x);
      case Op::Pow: return pow(x, node.argument(1));
      default: return node;
    }
  });
}

}  // namespace ferrule
