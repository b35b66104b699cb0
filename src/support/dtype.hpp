// Element types.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "support/error.hpp"

namespace ferrule {

/// Every element takes whole bytes. One of fewer than 8 bits is in the low bits of its byte, and
/// the others are ignored.
enum class DType : uint8_t {
  Bool,
  I2,
  I4,
  I8,
  I16,
  I32,
  I64,
  U2,
  U4,
  U8,
  U16,
  U32,
  U64,
  F4E2M1,
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  F8E8M0,
  BF16,
  F16,
  F32,
  F64,
};

constexpr bool is_float(DType type) { return type >= DType::F4E2M1; }
constexpr bool is_signed(DType type) { return type >= DType::I2 && type <= DType::I64; }
constexpr bool is_unsigned(DType type) { return type >= DType::U2 && type <= DType::U64; }
constexpr bool is_integer(DType type) { return is_signed(type) || is_unsigned(type); }

/// The narrowest type that has arithmetic and holds every value of `type`.
constexpr DType widened(DType type) {
  const DType least = is_float(type) ? DType::F32 : is_signed(type) ? DType::I8 : DType::U8;
  return type != DType::Bool && type < least ? least : type;
}

/// Such a type is moved, selected and cast, and arithmetic widens it first.
constexpr bool is_storage_only(DType type) { return widened(type) != type; }

/// Bytes per element. A bool takes one.
int size_of(DType type);

/// The bits of an element that count. A bool has one.
int width_of(DType type);

/// The unsigned integer of the same size.
DType bits_type(DType type);

/// The name in NumPy or in ml_dtypes, such as "float32". Messages use it.
std::string_view name_of(DType type);

/// The inverse, for a name that a user gave. Throws Error.
DType dtype_named(std::string_view name);

/// The name in printed IR, such as "f32".
std::string_view short_name_of(DType type);

/// The type as TVM's formats spell it, in which a bool is an unsigned integer of one bit.
DLDataType to_dlpack(DType type);

/// Accepts both TVM's bool and DLPack's.
std::optional<DType> from_dlpack(DLDataType type);

/// The bits of a storage-only float, rounded as Op::Cast does. See float_format.hpp.
uint16_t encode_float(DType type, double value);
/// Exact, so encoding the result gives the same bits, even for a NaN.
double decode_float(DType type, uint16_t bits);

/// An element of a storage-only float type. It converts, but has no arithmetic.
template <DType Type>
class StoredFloat {
 public:
  static constexpr DType kType = Type;

  StoredFloat() = default;
  explicit StoredFloat(double value) : bits_(static_cast<Bits>(encode_float(Type, value))) {}
  explicit operator double() const { return decode_float(Type, bits_); }

 private:
  using Bits = std::conditional_t<(Type >= DType::BF16), uint16_t, uint8_t>;
  Bits bits_ = 0;
};

using Half = StoredFloat<DType::F16>;

/// The same for an integer of 2 or 4 bits, which wraps as the wider ones do.
template <DType Type>
class StoredInteger {
 public:
  static constexpr DType kType = Type;

  StoredInteger() = default;
  explicit StoredInteger(int64_t value) : bits_(static_cast<uint8_t>(value & kMask)) {}
  explicit operator int64_t() const { return ((bits_ & kMask) ^ kSign) - kSign; }

 private:
  static constexpr int kMask = Type == DType::I2 || Type == DType::U2 ? 3 : 15;
  static constexpr int kSign = is_signed(Type) ? (kMask + 1) / 2 : 0;
  uint8_t bits_ = 0;
};

/// Calls `body` with a value of the C++ type that holds an element of `type`. No bit of it is set.
template <class Body>
decltype(auto) dispatch(DType type, Body&& body) {
  using enum DType;
  switch (type) {
    case Bool: return body(bool{});
    case I2: return body(StoredInteger<I2>{});
    case I4: return body(StoredInteger<I4>{});
    case I8: return body(int8_t{});
    case I16: return body(int16_t{});
    case I32: return body(int32_t{});
    case I64: return body(int64_t{});
    case U2: return body(StoredInteger<U2>{});
    case U4: return body(StoredInteger<U4>{});
    case U8: return body(uint8_t{});
    case U16: return body(uint16_t{});
    case U32: return body(uint32_t{});
    case U64: return body(uint64_t{});
    case F4E2M1: return body(StoredFloat<F4E2M1>{});
    case F8E4M3FN: return body(StoredFloat<F8E4M3FN>{});
    case F8E4M3FNUZ: return body(StoredFloat<F8E4M3FNUZ>{});
    case F8E5M2: return body(StoredFloat<F8E5M2>{});
    case F8E5M2FNUZ: return body(StoredFloat<F8E5M2FNUZ>{});
    case F8E8M0: return body(StoredFloat<F8E8M0>{});
    case BF16: return body(StoredFloat<BF16>{});
    case F16: return body(Half{});
    case F32: return body(float{});
    case F64: return body(double{});
  }
  bug("unknown element type");
}

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_class_v<T>) {
    return T::kType;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::F32 : DType::F64;
  } else {
    const DType narrowest = std::is_signed_v<T> ? DType::I8 : DType::U8;
    return static_cast<DType>(static_cast<int>(narrowest) + __builtin_ctz(sizeof(T)));
  }
}

}  // namespace ferrule

template <>
struct fmt::formatter<ferrule::DType> : fmt::formatter<fmt::string_view> {
  auto format(ferrule::DType type, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(ferrule::name_of(type), context);
  }
};
