#include "import/tflite/fixed_functions.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace ferrule::tflite {
namespace {

constexpr int32_t kHighest = std::numeric_limits<int32_t>::max();

/// A number in Qn, which knows its n.
struct Fixed {
  Expr bits;
  int n;

  static Fixed of(double value, int n) {
    return {int32(std::min<int64_t>(std::llround(std::ldexp(value, 31 - n)), kHighest)), n};
  }

  /// The same number with fewer integer bits, saturated.
  Fixed in(int fewer) const {
    const int32_t limit = kHighest >> (n - fewer);
    const Expr shifted = greatest(bits, int32(-limit - 1)) << int32(n - fewer);
    return {select(less(int32(limit), bits), int32(kHighest), shifted), fewer};
  }

  Fixed halved(int times) const { return {shift_rounding(bits, int32(times)), n}; }
  Fixed operator+(const Fixed& other) const { return {bits + other.bits, n}; }
  Fixed operator-(const Fixed& other) const { return {bits - other.bits, n}; }
  Fixed operator*(const Fixed& other) const {
    return {multiply_high(bits, other.bits), n + other.n};
  }
};

/// On [-1/4, 0), by Taylor's series about its middle.
Fixed exp_of_fraction(const Fixed& fraction) {
  const Fixed x = fraction + Fixed::of(1. / 8, 0);
  const Fixed square = x * x;
  const Fixed tail =
      (((square * square).halved(2) + square * x) * Fixed::of(1. / 3, 0) + square).halved(1);
  const Fixed middle = Fixed::of(std::exp(-1. / 8), 0);
  return middle + middle * (x + tail);
}

}  // namespace

Expr fixed_exp(const Expr& x) {
  constexpr int kIntegerBits = 5;
  const Expr quarter = Fixed::of(0.25, kIntegerBits).bits;
  const Expr fraction = apply(Op::And, {x, quarter - int32(1)}) - quarter;
  Fixed result = exp_of_fraction(Fixed{fraction, kIntegerBits}.in(0));
  // Each bit of the whole quarters that remain is one more factor.
  for (int power = -2; power < kIntegerBits; ++power) {
    const double weight = std::ldexp(1, power);
    const Expr bit = apply(Op::And, {fraction - x, Fixed::of(weight, kIntegerBits).bits});
    result.bits =
        select(equal(bit, int32(0)), result.bits, (result * Fixed::of(std::exp(-weight), 0)).bits);
  }
  return select(equal(x, int32(0)), int32(kHighest), result.bits);
}

Scaled fixed_reciprocal(const Expr& x, int integer_bits) {
  // Newton's method, on a divisor in [1/2, 1).
  const Expr top = floor_log2(x);
  const Fixed divisor{x << (int32(30) - top), 0};
  Fixed guess = Fixed::of(48. / 17, 2) + divisor * Fixed::of(-32. / 17, 2);
  for (int step = 0; step < 3; ++step)
    guess = guess + (guess * (Fixed::of(1, 2) - divisor * guess)).in(2);
  return {Fixed{guess.bits, 1}.in(0).bits, int32(31 - integer_bits) - top};
}

Scaled fixed_inverse_root(const Expr& x) {
  // Newton's method, on x times the power of four that puts it in [2^27, 2^29).
  const Expr fours = (int32(28) - floor_log2(x)) >> int32(1);
  const Expr normal = select(less(fours, int32(0)), x >> int32(2), x << (fours + fours));
  const Fixed half = Fixed{normal >> int32(1), 3}.halved(1);
  Fixed guess = Fixed::of(1, 3);
  for (int step = 0; step < 5; ++step)
    guess = (Fixed::of(1.5, 3) * guess - half * (guess * guess * guess).in(3)).in(3);
  const Expr root = (guess * Fixed::of(std::numbers::sqrt2 / 2, 0)).bits;
  const Expr exponent = fours - int32(11);
  const Expr is_small = less(x, int32(2));
  return {select(is_small, int32(kHighest), root << greatest(exponent, int32(0))),
          select(is_small, int32(0), least(exponent, int32(0)))};
}

}  // namespace ferrule::tflite
