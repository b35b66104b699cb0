#include "support/float_format.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace ferrule {
namespace {

// In the order of DType.
constexpr auto kFormats = std::to_array<FloatFormat>({
    {1, 1, 0x08, 0x07, 0x07, 0x08},            // float4_e2m1fn
    {3, 7, 0x80, 0x7E, 0x7F, 0x7F},            // float8_e4m3fn
    {3, 8, 0x80, 0x7F, 0x80, 0x80},            // float8_e4m3fnuz
    {2, 15, 0x80, 0x7B, 0x7C, 0x7E},           // float8_e5m2
    {2, 16, 0x80, 0x7F, 0x80, 0x80},           // float8_e5m2fnuz
    {0, 127, 0x00, 0xFE, 0xFF, 0xFF},          // float8_e8m0fnu
    {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0},  // bfloat16
    {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00},  // float16
});

constexpr int kDoubleFractionBits = 52;
constexpr uint64_t kDoubleInfinity = uint64_t{0x7FF} << kDoubleFractionBits;

uint32_t fraction_mask(const FloatFormat& format) { return (1U << format.fraction_bits) - 1; }

/// A format with infinities has room for a NaN's payload.
uint32_t encode_nan(const FloatFormat& format, double value) {
  const uint32_t payload =
      std::bit_cast<uint64_t>(value) >> (kDoubleFractionBits - format.fraction_bits) &
      fraction_mask(format);
  return format.has_infinity() && payload != 0 ? format.overflow | payload : format.nan;
}

uint32_t encode_magnitude(const FloatFormat& format, double value) {
  if (std::isinf(value)) return format.overflow;
  const int exponent = std::max(std::ilogb(value), (format.sign != 0 ? 1 : 0) - format.bias);
  // The significand's leading bit adds to the exponent field, and so does a carry out of it. That
  // takes the largest subnormals to a normal number, and the largest numbers past the end.
  const double significand = std::nearbyint(std::ldexp(value, format.fraction_bits - exponent));
  const double code = std::ldexp(exponent + format.bias - 1, format.fraction_bits) + significand;
  return code > format.largest ? format.overflow : static_cast<uint32_t>(std::max(code, 0.0));
}

double decode_magnitude(const FloatFormat& format, uint32_t code) {
  const uint64_t fraction = code & fraction_mask(format);
  if (code > format.largest) {
    if (!format.has_infinity()) return std::numeric_limits<double>::quiet_NaN();
    return std::bit_cast<double>(kDoubleInfinity |
                                 fraction << (kDoubleFractionBits - format.fraction_bits));
  }
  const auto field = static_cast<int>(code >> format.fraction_bits);
  const bool is_subnormal = field == 0 && format.sign != 0;
  const uint64_t significand = is_subnormal ? fraction : fraction + fraction_mask(format) + 1;
  return std::ldexp(static_cast<double>(significand),
                    (is_subnormal ? 1 : field) - format.bias - format.fraction_bits);
}

}  // namespace

const FloatFormat& format_of(DType type) {
  return kFormats.at(static_cast<size_t>(type) - static_cast<size_t>(DType::F4E2M1));
}

double largest_of(DType type) {
  if (type == DType::F64) return std::numeric_limits<double>::max();
  if (type == DType::F32) return std::numeric_limits<float>::max();
  return decode_magnitude(format_of(type), format_of(type).largest);
}

uint16_t encode_float(DType type, double value) {
  const FloatFormat& format = format_of(type);
  const uint32_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return sign | encode_nan(format, value);
  if (type != DType::F16) value = static_cast<float>(value);
  const uint32_t code = encode_magnitude(format, std::abs(value));
  return code != 0 || format.has_negative_zero() ? sign | code : 0;
}

double decode_float(DType type, uint16_t bits) {
  const FloatFormat& format = format_of(type);
  const bool is_negative = (bits & format.sign) != 0;
  const uint32_t code = bits & (format.sign - 1);
  if (is_negative && code == 0 && !format.has_negative_zero())
    return std::numeric_limits<double>::quiet_NaN();
  return std::copysign(decode_magnitude(format, code), is_negative ? -1.0 : 1.0);
}

}  // namespace ferrule
