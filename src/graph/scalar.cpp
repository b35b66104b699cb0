#include "graph/scalar.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "support/float_format.hpp"

namespace ferrule {
namespace {

enum Types : uint8_t {
  kBools = 1,
  kIntegers = 2,
  kFloats = 4,
  kStorageOnly = 8,
  kNumbers = kIntegers | kFloats,
  kOrdered = kBools | kNumbers,
  kAll = kOrdered | kStorageOnly,
};

struct OpTraits {
  std::string_view name;
  int arity;
  int types;
};

constexpr auto kOps = std::to_array<OpTraits>({
    {"neg", 1, kNumbers},
    {"abs", 1, kNumbers},
    {"not", 1, kBools | kIntegers},
    {"sqrt", 1, kFloats},
    {"floor", 1, kFloats},
    {"ceil", 1, kFloats},
    {"round", 1, kFloats},
    {"exp", 1, kFloats},
    {"log", 1, kFloats},
    {"tanh", 1, kFloats},
    {"erf", 1, kFloats},
    {"sin", 1, kFloats},
    {"cos", 1, kFloats},
    {"logistic", 1, kFloats},
    {"cast", 1, kAll},
    {"bitcast", 1, kNumbers | kStorageOnly},
    {"add", 2, kNumbers},
    {"sub", 2, kNumbers},
    {"mul", 2, kNumbers},
    {"div", 2, kNumbers},
    {"rem", 2, kIntegers},
    {"pow", 2, kFloats},
    {"min", 2, kOrdered},
    {"max", 2, kOrdered},
    {"and", 2, kBools | kIntegers},
    {"or", 2, kBools | kIntegers},
    {"xor", 2, kBools | kIntegers},
    {"shift_left", 2, kIntegers},
    {"shift_right", 2, kIntegers},
    {"equal", 2, kOrdered},
    {"less", 2, kOrdered},
    {"less_equal", 2, kOrdered},
    {"select", 3, kAll},
    {"mul_add", 3, kNumbers},
});
static_assert(kOps.size() == static_cast<size_t>(Op::MulAdd) + 1);

Types kind_of(DType type) {
  if (type == DType::Bool) return kBools;
  if (is_storage_only(type)) return kStorageOnly;
  return is_float(type) ? kFloats : kIntegers;
}

template <class T>
T saturate(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return value >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<T>(value);
}

double apply_real(Op op, double a, double b, double c) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::fabs(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Logistic: return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Pow: return std::pow(a, b);
    case Op::Min: return a < b || std::isnan(a) ? a : b;
    case Op::Max: return a > b || std::isnan(a) ? a : b;
    case Op::Equal: return a == b ? 1 : 0;
    case Op::Less: return a < b ? 1 : 0;
    case Op::LessEqual: return a <= b ? 1 : 0;
    case Op::MulAdd: return std::fma(a, b, c);
    default: bug("{} is not defined on floats", name_of(op));
  }
}

/// `T` is int64_t or uint64_t, and holds the operands of any narrower type exactly.
template <class T>
uint64_t apply_integer(Op op, DType type, T a, T b, T c) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const uint64_t count = y & (size_of(type) * 8 - 1);
  const bool by_minus_one = std::is_signed_v<T> && b == static_cast<T>(-1);
  switch (op) {
    case Op::Neg: return 0 - x;
    case Op::Abs: return a > 0 || !is_signed(type) ? x : 0 - x;
    case Op::Not: return type == DType::Bool ? x ^ 1 : ~x;
    case Op::Add: return x + y;
    case Op::Sub: return x - y;
    case Op::Mul: return x * y;
    case Op::Div: return by_minus_one ? 0 - x : static_cast<uint64_t>(b == 0 ? 0 : a / b);
    case Op::Rem: return b == 0 || by_minus_one ? 0 : a % b;
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::And: return x & y;
    case Op::Or: return x | y;
    case Op::Xor: return x ^ y;
    case Op::ShiftLeft: return x << count;
    case Op::ShiftRight: return a >> count;
    case Op::Equal: return a == b;
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    case Op::MulAdd: return x * y + static_cast<uint64_t>(c);
    default: bug("{} is not defined on integers", name_of(op));
  }
}

Scalar cast(Scalar value, DType result) {
  if (is_float(value.dtype())) return Scalar::real(result, value.as_real());
  if (value.dtype() != DType::U64 || !is_float(result))
    return Scalar::integer(result, value.as_integer());
  const auto whole = static_cast<uint64_t>(value.as_integer());
  return Scalar::real(
      result, result == DType::F32 ? static_cast<float>(whole) : static_cast<double>(whole));
}

Scalar bitcast(Scalar value, DType result) {
  const DType type = value.dtype();
  int64_t bits = value.as_integer();
  if (type == DType::F32) bits = std::bit_cast<int32_t>(static_cast<float>(value.as_real()));
  if (is_storage_only(type))
    bits =
        is_float(type) ? encode_float(type, value.as_real()) : bits & ((1 << width_of(type)) - 1);
  if (!is_float(result)) return Scalar::integer(result, bits);
  if (result == DType::F64) return Scalar::real(result, std::bit_cast<double>(bits));
  if (result == DType::F32)
    return Scalar::real(result, std::bit_cast<float>(static_cast<int32_t>(bits)));
  return Scalar::real(result, decode_float(result, bits & ((1 << width_of(result)) - 1)));
}

bool lacks_infinity(DType type) {
  return is_float(type) && is_storage_only(type) && !format_of(type).has_infinity();
}

}  // namespace

Scalar Scalar::real(DType dtype, double value) {
  return dispatch(dtype, [&]<class T>(T) -> Scalar {
    if constexpr (is_float(dtype_of<T>())) {
      return {dtype, std::bit_cast<int64_t>(static_cast<double>(static_cast<T>(value)))};
    } else if constexpr (std::is_same_v<T, bool>) {
      return {dtype, value != 0};
    } else if constexpr (is_storage_only(dtype_of<T>())) {
      const int64_t count = int64_t{1} << width_of(dtype);
      const int64_t low = is_signed(dtype) ? -count / 2 : 0;
      return {dtype, std::clamp(saturate<int64_t>(value), low, low + count - 1)};
    } else {
      return {dtype, static_cast<int64_t>(saturate<T>(value))};
    }
  });
}

Scalar Scalar::integer(DType dtype, int64_t value) {
  return dispatch(dtype, [&]<class T>(T) -> Scalar {
    if constexpr (is_float(dtype_of<T>())) {
      // Through a double it would round twice.
      using Rounded = std::conditional_t<std::is_same_v<T, double>, double, float>;
      return real(dtype, static_cast<Rounded>(value));
    } else {
      return {dtype, static_cast<int64_t>(static_cast<T>(value))};
    }
  });
}

Scalar Scalar::lowest(DType dtype) {
  if (lacks_infinity(dtype)) return real(dtype, dtype == DType::F8E8M0 ? 0 : -largest_of(dtype));
  return real(dtype, dtype == DType::Bool ? 0 : -std::numeric_limits<double>::infinity());
}

Scalar Scalar::highest(DType dtype) {
  return real(dtype,
              lacks_infinity(dtype) ? largest_of(dtype) : std::numeric_limits<double>::infinity());
}

double Scalar::as_real() const {
  if (is_float(dtype_)) return std::bit_cast<double>(bits_);
  return dtype_ == DType::U64 ? static_cast<double>(static_cast<uint64_t>(bits_))
                              : static_cast<double>(bits_);
}

int arity(Op op) { return kOps.at(static_cast<size_t>(op)).arity; }
std::string_view name_of(Op op) { return kOps.at(static_cast<size_t>(op)).name; }

bool accepts(Op op, DType type) {
  return (kOps.at(static_cast<size_t>(op)).types & kind_of(type)) != 0;
}

Scalar apply(Op op, DType result, std::span<const Scalar> operands) {
  const Scalar a = operands.front();
  const Scalar b = operands[operands.size() / 2];
  const Scalar c = operands.back();
  if (op == Op::Cast) return cast(a, result);
  if (op == Op::Bitcast) return bitcast(a, result);
  if (op == Op::Select) return a.as_integer() != 0 ? b : c;
  // Rounding twice, through double, gives the correctly rounded float for + - * / and sqrt.
  if (is_float(a.dtype()))
    return Scalar::real(result, apply_real(op, a.as_real(), b.as_real(), c.as_real()));
  const auto compute =
      a.dtype() == DType::U64
          ? apply_integer<uint64_t>(op, a.dtype(), a.as_integer(), b.as_integer(), c.as_integer())
          : apply_integer<int64_t>(op, a.dtype(), a.as_integer(), b.as_integer(), c.as_integer());
  return Scalar::integer(result, static_cast<int64_t>(compute));
}

Scalar identity_of(Op op, DType dtype) {
  switch (op) {
    case Op::Add: return Scalar::integer(dtype, 0);
    case Op::Mul: return Scalar::integer(dtype, 1);
    case Op::Min: return Scalar::highest(dtype);
    case Op::Max: return Scalar::lowest(dtype);
    default: bug("{} is not a reduction", name_of(op));
  }
}

Scalar element(const Array& array, int64_t position) {
  FERRULE_ASSERT(position >= 0 && position < array.size());
  return dispatch(array.dtype(), [&]<class T>(T) {
    if constexpr (is_float(dtype_of<T>())) {
      return Scalar::real(array.dtype(), static_cast<double>(array.elements<T>()[position]));
    } else if constexpr (std::is_same_v<T, bool>) {
      return Scalar::integer(DType::Bool, static_cast<int64_t>(array.bytes()[position]));
    } else {
      return Scalar::integer(array.dtype(), static_cast<int64_t>(array.elements<T>()[position]));
    }
  });
}

void set_element(const Array& array, int64_t position, Scalar value) {
  FERRULE_ASSERT(position >= 0 && position < array.size());
  dispatch(value.dtype(), [&]<class T>(T) {
    if constexpr (is_float(dtype_of<T>())) {
      array.elements<T>()[position] = static_cast<T>(value.as_real());
    } else {
      array.elements<T>()[position] = static_cast<T>(value.as_integer());
    }
  });
}

std::string to_string(Scalar value) {
  switch (value.dtype()) {
    case DType::Bool: return value.as_integer() != 0 ? "true" : "false";
    case DType::F64: return fmt::format("{}", value.as_real());
    case DType::U64: return std::to_string(static_cast<uint64_t>(value.as_integer()));
    default:
      return is_float(value.dtype()) ? fmt::format("{}", static_cast<float>(value.as_real()))
                                     : std::to_string(value.as_integer());
  }
}

}  // namespace ferrule
