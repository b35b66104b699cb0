#include "loops/conversions.hpp"

#include <cmath>

#include "graph/fixed_point.hpp"
#include "support/float_format.hpp"

namespace ferrule {
namespace {

// Of float32.
constexpr int kFractionBits = 23;
constexpr int kBias = 127;
constexpr int64_t kMagnitude = 0x7FFF'FFFF;
constexpr int64_t kInfinity = 0x7F80'0000;
constexpr int64_t kNan = 0x7FC0'0000;
constexpr int64_t kLeastPowerOfTwo = 0x0040'0000;  ///< 2^-127, the least float8_e8m0fnu.

// Codes are int32, which every target compares and converts in one instruction.
Expr operator&(const Expr& a, int64_t mask) { return apply(Op::And, {a, int32(mask)}); }
Expr operator|(const Expr& a, const Expr& b) { return apply(Op::Or, {a, b}); }
Expr operator<<(const Expr& a, int count) { return apply(Op::ShiftLeft, {a, int32(count)}); }
Expr operator>>(const Expr& a, int count) { return apply(Op::ShiftRight, {a, int32(count)}); }

Expr code_of(const Expr& x) { return cast(bitcast(x, bits_type(x.dtype())), DType::I32); }
Expr from_code(const Expr& code, DType type) { return bitcast(cast(code, bits_type(type)), type); }

bool is_expanded(DType type) { return is_storage_only(type) && type != DType::F16; }

/// As an int32.
Expr widen_integer(const Expr& x) {
  const int width = width_of(x.dtype());
  return is_signed(x.dtype()) ? code_of(x) << (32 - width) >> (32 - width)
                              : code_of(x) & ((1 << width) - 1);
}

Expr narrow_to_integer(Expr x, DType type) {
  if (is_float(x.dtype())) {
    x = expand_cast(x, widened(x.dtype()));
    x = apply(Op::Max, {x, x.like(Scalar::lowest(type).as_real())});
    x = apply(Op::Min, {x, x.like(Scalar::highest(type).as_real())});
  }
  return from_code(cast(x, DType::I32) & ((1 << width_of(type)) - 1), type);
}

/// The bits of a float32.
Expr widen_float(const Expr& x) {
  const FloatFormat& format = format_of(x.dtype());
  const int shift = kFractionBits - format.fraction_bits;
  const Expr code = code_of(x);
  if (x.dtype() == DType::BF16) return code << shift;
  if (x.dtype() == DType::F8E8M0) {
    return select(equal(code, int32(format.nan)), int32(kNan),
                  apply(Op::Max, {code << shift, int32(kLeastPowerOfTwo)}));
  }

  const Expr magnitude = code & (format.sign - 1);
  const Expr unit = Scalar::real(DType::F32, std::ldexp(1, 1 - format.bias - format.fraction_bits));
  Expr bits = select(less(magnitude, int32(1 << format.fraction_bits)),
                     bitcast(cast(magnitude, DType::F32) * unit, DType::I32),
                     (magnitude << shift) + int32((kBias - format.bias) << kFractionBits));
  if (format.has_infinity()) {
    bits = select(less(int32(format.largest), magnitude), bits | int32(kInfinity), bits);
  } else if (format.has_nan()) {
    const Expr candidate = format.has_negative_zero() ? magnitude : code;
    bits = select(equal(candidate, int32(format.nan)), int32(kNan), bits);
  }
  return bits | (code & format.sign) << (32 - width_of(x.dtype()));
}

/// The code of a float32's magnitude, which may be past the largest.
Expr round_magnitude(const Expr& magnitude, DType type) {
  const FloatFormat& format = format_of(type);
  const int shift = kFractionBits - format.fraction_bits;
  const int64_t half = int64_t{1} << (shift - 1);
  if (type == DType::F8E8M0) {
    return select(less(magnitude, int32(kLeastPowerOfTwo * 3 / 2)), int32(0),
                  (magnitude + int32(half)) >> shift);
  }
  Expr rounded = (magnitude + int32(half - 1) + (magnitude >> shift & 1)) >> shift;
  if (type == DType::BF16) return rounded;

  // Adding this leaves a subnormal's code in the low bits of the sum, rounded by the hardware.
  const Expr anchor = Scalar::real(DType::F32, std::ldexp(1, shift + 1 - format.bias));
  const Expr sum = bitcast(magnitude, DType::F32) + anchor;
  return select(less(magnitude, int32((kBias + 1 - format.bias) << kFractionBits)),
                bitcast(sum, DType::I32) - bitcast(anchor, DType::I32),
                rounded - int32((kBias - format.bias) << format.fraction_bits));
}

Expr narrow_to_float(const Expr& x, DType type) {
  const FloatFormat& format = format_of(type);
  const Expr bits = bitcast(cast(x, DType::F32), DType::I32);
  const Expr magnitude = bits & kMagnitude;
  const Expr code =
      select(less(int32(kInfinity), magnitude), int32(format.nan),
             apply(Op::Min, {round_magnitude(magnitude, type), int32(format.overflow)}));
  const Expr with_sign = code | (bits >> (32 - width_of(type)) & format.sign);
  return from_code(
      format.has_negative_zero() ? with_sign : select(equal(code, int32(0)), code, with_sign),
      type);
}

}  // namespace

Expr expand_cast(const Expr& x, DType result) {
  if (is_expanded(x.dtype())) {
    return expand_cast(is_float(x.dtype()) ? bitcast(widen_float(x), DType::F32) : widen_integer(x),
                       result);
  }
  if (!is_expanded(result)) return cast(x, result);
  return is_float(result) ? narrow_to_float(x, result) : narrow_to_integer(x, result);
}

}  // namespace ferrule
