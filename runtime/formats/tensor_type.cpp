#include "runtime/formats/tensor_type.hpp"

#include <algorithm>
#include <array>

#include "runtime/formats/message.hpp"

namespace ferrule::formats {
namespace {

struct NamedType {
  const char* name;
  DLDataType dtype;
};

constexpr auto kTypes = std::to_array<NamedType>({
    {"bool", kTvmBool},
    {"uint1", kTvmBool},
    {"int8", {kDLInt, 8, 1}},
    {"int16", {kDLInt, 16, 1}},
    {"int32", {kDLInt, 32, 1}},
    {"int64", {kDLInt, 64, 1}},
    {"uint8", {kDLUInt, 8, 1}},
    {"uint16", {kDLUInt, 16, 1}},
    {"uint32", {kDLUInt, 32, 1}},
    {"uint64", {kDLUInt, 64, 1}},
    {"float16", {kDLFloat, 16, 1}},
    {"float32", {kDLFloat, 32, 1}},
    {"float64", {kDLFloat, 64, 1}},
    {"bfloat16", {kDLBfloat, 16, 1}},
    // These have a byte to each element, as in ml_dtypes. The floats' codes are DLPack 1.1's.
    {"int2", {kDLInt, 2, 1}},
    {"int4", {kDLInt, 4, 1}},
    {"uint2", {kDLUInt, 2, 1}},
    {"uint4", {kDLUInt, 4, 1}},
    {"float4_e2m1fn", {17, 4, 1}},
    {"float8_e4m3fn", {10, 8, 1}},
    {"float8_e4m3fnuz", {11, 8, 1}},
    {"float8_e5m2", {12, 8, 1}},
    {"float8_e5m2fnuz", {13, 8, 1}},
    {"float8_e8m0fnu", {14, 8, 1}},
    {"complex64", {kDLComplex, 64, 1}},
    {"complex128", {kDLComplex, 128, 1}},
});

bool identical(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

DLDataType as_stored(DLDataType dtype) { return identical(dtype, kDlpackBool) ? kTvmBool : dtype; }

}  // namespace

bool same_dtype(DLDataType a, DLDataType b) { return identical(as_stored(a), as_stored(b)); }

const char* dtype_name(DLDataType dtype) {
  for (const NamedType& type : kTypes) {
    if (same_dtype(type.dtype, dtype)) return type.name;
  }
  return "unknown";
}

std::optional<DLDataType> parse_dtype(std::string_view name) {
  for (const NamedType& type : kTypes) {
    if (name == type.name) return type.dtype;
  }
  return std::nullopt;
}

void TensorType::verify(std::string_view subject) const {
  if (!parse_dtype(dtype_name(dtype))) {
    refuse(subject, " has an unknown element type: code ", dtype.code, ", ", dtype.bits, " bits, ",
           counted(dtype.lanes, "lane"));
  }
  if (shape.size() > kMaxRank) {
    refuse(subject, " has ", shape.size(), " dimensions, but the limit is ", kMaxRank);
  }
  // Zeros are set aside, so that the strides of an empty tensor cannot overflow either.
  uint64_t size = element_bytes();
  for (const int64_t extent : shape) {
    if (extent < 0) refuse(subject, " has a negative dimension: ", list_text(shape));
    if (static_cast<uint64_t>(extent) > kMaxTensorBytes / size) {
      refuse(subject, " is ", to_text(), ", which is over the limit of ", kMaxTensorBytes,
             " bytes");
    }
    size *= std::max<int64_t>(extent, 1);
  }
}

uint64_t TensorType::bytes() const {
  uint64_t size = element_bytes();
  for (const int64_t extent : shape) size *= extent;
  return size;
}

std::string TensorType::to_text() const { return text(dtype_name(dtype), " ", list_text(shape)); }

}  // namespace ferrule::formats
