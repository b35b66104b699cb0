#include "graph/transcendental.hpp"

#include <limits>
#include <numbers>

namespace ferrule::transcendental {
namespace {

using std::numbers::ln2;
using std::numbers::pi;
using std::numbers::sqrt2;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// From here on x² + 1 is x² in either type, and further on it would overflow.
constexpr double kLarge = 0x1p28;

Expr operator+(const Expr& x, double number) { return x + x.like(number); }
Expr operator*(const Expr& x, double number) { return x * x.like(number); }
Expr operator-(double number, const Expr& x) { return x.like(number) - x; }
Expr operator/(double number, const Expr& x) { return x.like(number) / x; }

Expr abs(const Expr& x) { return apply(Op::Abs, {x}); }
Expr sqrt(const Expr& x) { return apply(Op::Sqrt, {x}); }
Expr log(const Expr& x) { return apply(Op::Log, {x}); }
Expr below(const Expr& x, double limit) { return less(x, x.like(limit)); }

bool is_single(const Expr& x) { return x.dtype() == DType::F32; }
Expr bits_of(const Expr& x) { return bitcast(x, is_single(x) ? DType::U32 : DType::U64); }

/// `magnitude`, whose sign bit is clear, with the sign of `x`.
Expr with_sign_of(const Expr& magnitude, const Expr& x) {
  const Expr sign = apply(Op::And, {bits_of(x), bits_of(x.like(-0.0))});
  return bitcast(apply(Op::Or, {bits_of(magnitude), sign}), x.dtype());
}

/// x + c(3) x³ + c(5) x⁵ + ... + c(degree) x^degree.
Expr odd_series(const Expr& x, int degree, double (*coefficient)(int)) {
  const Expr square = x * x;
  Expr sum = x.like(coefficient(degree));
  for (int power = degree - 2; power > 1; power -= 2)
    sum = apply(Op::MulAdd, {sum, square, x.like(coefficient(power))});
  return apply(Op::MulAdd, {x * square, sum, x});
}

/// The angle of the point (x, y), neither of which is negative. It is measured from the nearest
/// multiple of 45 degrees, where the series is short.
Expr angle_of(const Expr& y, const Expr& x) {
  const Expr is_flat = less(y, x * (sqrt2 - 1));
  const Expr is_steep = less(x, y * (sqrt2 - 1));
  const auto choose = [&](const Expr& flat, const Expr& diagonal, const Expr& steep) {
    return select(is_flat, flat, select(is_steep, steep, diagonal));
  };
  const Expr tangent = choose(y, y - x, -x) / choose(x, y + x, y);
  const auto coefficient = [](int power) { return (power % 4 == 1 ? 1.0 : -1.0) / power; };
  return choose(x.like(0), x.like(pi / 4), x.like(pi / 2)) +
         odd_series(tangent, is_single(x) ? 17 : 41, coefficient);
}

/// The other side of a right triangle whose hypotenuse is 1.
Expr other_side(const Expr& side) { return sqrt((1 - side) * (side + 1)); }

/// log(1 + x) for a finite x that is not negative. The quotient makes up for what the sum rounds.
Expr log1p(const Expr& x) {
  const Expr sum = x + 1;
  return log(sum) + (x - (sum + -1)) / sum;
}

/// exp(x) / 2, which is finite a little further than exp(x) is.
Expr half_exp(const Expr& x) {
  const Expr is_safe = below(x, is_single(x) ? 88 : 709);
  const Expr power = apply(Op::Exp, {select(is_safe, x, x * 0.5)});
  return power * 0.5 * select(is_safe, x.like(1), power);
}

/// log(2x) for a large x, and otherwise log(1 + excess).
Expr inverse_hyperbolic(const Expr& x, const Expr& excess) {
  const Expr is_usual = below(x, kLarge);
  return log1p(select(is_usual, excess, x + -1)) + select(is_usual, x.like(0), x.like(ln2));
}

/// A finite float that is not negative, as `digits * 2^exponent` units of the least denormal.
struct Parts {
  explicit Parts(const Expr& x)
      : fraction_bits(Scalar::integer(DType::I64, is_single(x) ? 23 : 52)),
        bits(cast(bits_of(x), DType::I64)),
        exponent(apply(Op::Max, {apply(Op::ShiftRight, {bits, fraction_bits}) + -1, bits.like(0)})),
        digits(bits - apply(Op::ShiftLeft, {exponent, fraction_bits})) {}

  Expr fraction_bits, bits, exponent, digits;
};

/// a * b % modulus, for int64s that a float of `type` holds exactly, with `a` below the modulus.
Expr modular_product(const Expr& a, const Expr& b, const Expr& modulus, DType type) {
  if (type == DType::F32) return apply(Op::Rem, {a * b, modulus});
  // The rough quotient is out by a few at most, so the difference is small, however its terms wrap.
  const Expr quotient = cast(cast(a, type) * cast(b, type) / cast(modulus, type), DType::I64);
  return apply(Op::Rem, {a * b - (quotient + -8) * modulus, modulus});
}

}  // namespace

Expr tan(const Expr& x) { return apply(Op::Sin, {x}) / apply(Op::Cos, {x}); }

Expr atan(const Expr& x) { return with_sign_of(abs(angle_of(abs(x), x.like(1))), x); }

Expr asin(const Expr& x) { return with_sign_of(abs(angle_of(abs(x), other_side(abs(x)))), x); }

Expr acos(const Expr& x) {
  const Expr angle = angle_of(other_side(abs(x)), abs(x));
  return select(below(x, 0), pi - angle, angle);
}

Expr sinh(const Expr& x) {
  const auto coefficient = [](int power) {
    double factorial = 1;
    for (int factor = 2; factor <= power; ++factor) factorial *= factor;
    return 1 / factorial;
  };
  const Expr half = half_exp(abs(x));
  const Expr near_zero = odd_series(abs(x), is_single(x) ? 11 : 19, coefficient);
  return with_sign_of(select(below(abs(x), 1), near_zero, half - 0.25 / half), x);
}

Expr cosh(const Expr& x) {
  const Expr half = half_exp(abs(x));
  return half + 0.25 / half;
}

Expr asinh(const Expr& x) {
  const Expr size = abs(x);
  const Expr result = inverse_hyperbolic(size, size + x * x / (sqrt(x * x + 1) + 1));
  return with_sign_of(select(below(size, kInfinity), result, size), x);
}

Expr acosh(const Expr& x) {
  const Expr over = x + -1;
  const Expr result = inverse_hyperbolic(x, over + sqrt(over * (x + 1)));
  return select(below(x, 1), x.like(kNan), select(below(x, kInfinity), result, x));
}

Expr atanh(const Expr& x) {
  const Expr size = abs(x);
  const Expr twice = size + size;
  const Expr result = log1p(twice + twice * size / (1 - size)) * 0.5;
  const Expr limit = select(equal(size, x.like(1)), x.like(kInfinity), x.like(kNan));
  return with_sign_of(select(below(size, 1), result, limit), x);
}

Expr fmod(const Expr& x, const Expr& y) {
  // In units of y's last place, the remainder is digits * 2^gap % modulus. The power comes by
  // squaring, from a shift by the gap's leading bits.
  const Parts dividend(abs(x));
  const Parts divisor(abs(y));
  const Expr& modulus = divisor.digits;
  const Expr gap = dividend.exponent - divisor.exponent;
  const int squarings = is_single(x) ? 3 : 6;
  const auto gap_from = [&](int bit) { return apply(Op::ShiftRight, {gap, gap.like(bit)}); };
  const auto shifted = [&](const Expr& value, const Expr& count) {
    return apply(Op::Rem, {apply(Op::ShiftLeft, {value, count}), modulus});
  };
  Expr power = shifted(gap.like(1), gap_from(squarings));
  for (int bit = squarings; bit-- > 0;) {
    power = shifted(modular_product(power, power, modulus, x.dtype()),
                    apply(Op::And, {gap_from(bit), gap.like(1)}));
  }
  const Expr units = modular_product(power, dividend.digits, modulus, x.dtype());
  const Expr rest = cast(units, x.dtype()) * (abs(y) / cast(modulus, x.dtype()));
  const Expr result = select(less(abs(x), abs(y)), x, with_sign_of(abs(rest), x));
  return select(below(abs(x), kInfinity), result, x.like(kNan));
}

}  // namespace ferrule::transcendental
