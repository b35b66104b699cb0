#include "import/tflite/fixed_point.hpp"

#include <algorithm>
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

Expr multiply_high(const Expr& a, const Expr& b) {
  const Expr product = cast(a, DType::I64) * cast(b, DType::I64);
  return cast((product + product.like(1 << 30)) >> product.like(31), DType::I32);
}

Expr shift_rounding(const Expr& x, const Expr& bits) {
  if (bits == int32(0)) return x;
  const Expr mask = (int32(1) << bits) - int32(1);
  const Expr threshold = (mask >> int32(1)) - (x >> int32(31));
  return (x >> bits) + cast(less(threshold, apply(Op::And, {x, mask})), DType::I32);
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

Expr nearest_integer(const Expr& x) {
  // Adding a half itself would carry the float just below a half up to 1.
  const double half = x.dtype() == DType::F32 ? std::nextafter(0.5F, 0.F) : std::nextafter(0.5, 0.);
  return cast(x + select(less(x, x.like(0)), x.like(-half), x.like(half)), DType::I32);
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
