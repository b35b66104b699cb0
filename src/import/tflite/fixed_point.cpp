#include "import/tflite/fixed_point.hpp"

#include <cmath>

namespace ferrule::tflite {

Multiplier to_multiplier(double factor) {
  constexpr int64_t kOne = int64_t{1} << 31;
  if (!(std::abs(factor) < 0x1p30))
    fail("its scales call for the factor {}, which is too large", factor);
  int exponent = 0;
  int64_t significand = std::llround(std::frexp(factor, &exponent) * kOne);
  if (significand == kOne) {
    significand /= 2;
    ++exponent;
  }
  return exponent < -31 ? Multiplier{} : Multiplier{static_cast<int32_t>(significand), exponent};
}

Expr rescale(const Expr& x, const Expr& significand, const Expr& left, const Expr& right) {
  return shift_rounding(multiply_high(left == int32(0) ? x : x << left, significand), right);
}

Expr rescale(const Expr& x, const Expr& significand, const Expr& exponent) {
  return rescale(x, significand, greatest(exponent, int32(0)), greatest(-exponent, int32(0)));
}

Expr rescale(const Expr& x, Multiplier multiplier) {
  return rescale(x, int32(multiplier.significand), int32(multiplier.exponent));
}

Expr floor_log2(const Expr& x) {
  Expr position = int32(0);
  for (int step = 16; step > 0; step /= 2) {
    const Expr further = position + int32(step);
    position = select(less(int32(0), x >> further), further, position);
  }
  return position;
}

}  // namespace ferrule::tflite
