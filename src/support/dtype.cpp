#include "support/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace ferrule {
namespace {

struct Traits {
  std::string_view name;
  std::string_view short_name;
  uint8_t code;
  uint8_t bits;
};

// The codes of DLPack 1.1 that older headers lack.
enum : uint8_t {
  kDLPackBool = 6,
  kDLPackE4M3FN = 10,
  kDLPackE4M3FNUZ = 11,
  kDLPackE5M2 = 12,
  kDLPackE5M2FNUZ = 13,
  kDLPackE8M0 = 14,
  kDLPackE2M1 = 17,
};

constexpr auto kTraits = std::to_array<Traits>({
    {"bool", "bool", kDLUInt, 1},
    {"int2", "i2", kDLInt, 2},
    {"int4", "i4", kDLInt, 4},
    {"int8", "i8", kDLInt, 8},
    {"int16", "i16", kDLInt, 16},
    {"int32", "i32", kDLInt, 32},
    {"int64", "i64", kDLInt, 64},
    {"uint2", "u2", kDLUInt, 2},
    {"uint4", "u4", kDLUInt, 4},
    {"uint8", "u8", kDLUInt, 8},
    {"uint16", "u16", kDLUInt, 16},
    {"uint32", "u32", kDLUInt, 32},
    {"uint64", "u64", kDLUInt, 64},
    {"float4_e2m1fn", "f4e2m1", kDLPackE2M1, 4},
    {"float8_e4m3fn", "f8e4m3fn", kDLPackE4M3FN, 8},
    {"float8_e4m3fnuz", "f8e4m3fnuz", kDLPackE4M3FNUZ, 8},
    {"float8_e5m2", "f8e5m2", kDLPackE5M2, 8},
    {"float8_e5m2fnuz", "f8e5m2fnuz", kDLPackE5M2FNUZ, 8},
    {"float8_e8m0fnu", "f8e8m0", kDLPackE8M0, 8},
    {"bfloat16", "bf16", kDLBfloat, 16},
    {"float16", "f16", kDLFloat, 16},
    {"float32", "f32", kDLFloat, 32},
    {"float64", "f64", kDLFloat, 64},
});
static_assert(kTraits.size() == static_cast<size_t>(DType::F64) + 1);

const Traits& traits(DType type) { return kTraits.at(static_cast<size_t>(type)); }

}  // namespace

int size_of(DType type) { return (traits(type).bits + 7) / 8; }
int width_of(DType type) { return traits(type).bits; }
std::string_view name_of(DType type) { return traits(type).name; }
std::string_view short_name_of(DType type) { return traits(type).short_name; }
DLDataType to_dlpack(DType type) { return {traits(type).code, traits(type).bits, 1}; }

DType dtype_named(std::string_view name) {
  if (name == "uint1") return DType::Bool;  // As TVM spells it.
  const auto* found = std::ranges::find(kTraits, name, &Traits::name);
  if (found == kTraits.end()) fail("the element type '{}' is not supported", name);
  return static_cast<DType>(found - kTraits.begin());
}

DType bits_type(DType type) {
  const int doublings = std::countr_zero(static_cast<unsigned>(size_of(type)));
  return static_cast<DType>(static_cast<int>(DType::U8) + doublings);
}

std::optional<DType> from_dlpack(DLDataType type) {
  if (type.lanes != 1) return std::nullopt;
  if (type.code == kDLPackBool && type.bits == 8) return DType::Bool;
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].code == type.code && kTraits[i].bits == type.bits) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace ferrule
