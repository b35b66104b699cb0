#include "graph/fixed_point.hpp"

#include <cmath>

namespace ferrule {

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

Expr nearest_integer(const Expr& x) {
  // Adding a half itself would carry the float just below a half up to 1.
  const double half = x.dtype() == DType::F32 ? std::nextafter(0.5F, 0.F) : std::nextafter(0.5, 0.);
  return cast(x + select(less(x, x.like(0)), x.like(-half), x.like(half)), DType::I32);
}

}  // namespace ferrule
