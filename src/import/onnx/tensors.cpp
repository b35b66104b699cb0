#include "import/onnx/tensors.hpp"

#include <ferrule_onnx.pb.h>
#include <fmt/format.h>

#include <array>
#include <bit>

#include "graph/scalar.hpp"
#include "support/rejection.hpp"

namespace ferrule::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

struct ElementType {
  std::string_view name;
  int bits = 0;
  std::optional<DType> dtype;
};

// In the order of TensorProto.DataType.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float32", 32, DType::F32},
    {"uint8", 8, DType::U8},
    {"int8", 8, DType::I8},
    {"uint16", 16, DType::U16},
    {"int16", 16, DType::I16},
    {"int32", 32, DType::I32},
    {"int64", 64, DType::I64},
    {"string"},
    {"bool", 8, DType::Bool},
    {"float16", 16, DType::F16},
    {"float64", 64, DType::F64},
    {"uint32", 32, DType::U32},
    {"uint64", 64, DType::U64},
    {"complex64", 64},
    {"complex128", 128},
    {"bfloat16", 16, DType::BF16},
    {"float8_e4m3fn", 8, DType::F8E4M3FN},
    {"float8_e4m3fnuz", 8, DType::F8E4M3FNUZ},
    {"float8_e5m2", 8, DType::F8E5M2},
    {"float8_e5m2fnuz", 8, DType::F8E5M2FNUZ},
    {"uint4", 4, DType::U4},
    {"int4", 4, DType::I4},
    {"float4_e2m1fn", 4, DType::F4E2M1},
    {"float8_e8m0fnu", 8, DType::F8E8M0},
    {"uint2", 2, DType::U2},
    {"int2", 2, DType::I2},
    {"float6_e2m3fn", 6},
    {"float6_e3m2fn", 6},
});

ElementType traits_of(int64_t element_type) {
  const bool known = element_type >= 0 && element_type < std::ssize(kElementTypes);
  return known ? kElementTypes[element_type] : ElementType{};
}

/// Sizes are checked before anything is allocated, so a damaged shape costs no memory.
template <class Field>
Array from_field(const Field& values, DType dtype, const Extents& shape) {
  if (values.size() != element_count(shape)) {
    fail("it holds {} values, but its shape [{}] needs {}", values.size(), fmt::join(shape, ", "),
         element_count(shape));
  }
  Array array(dtype, shape);
  dispatch(dtype, [&]<class T>(T) {
    std::transform(values.begin(), values.end(), array.elements<T>().begin(),
                   [](auto value) { return static_cast<T>(value); });
  });
  return array;
}

/// Files pack the elements that are narrower than a byte, from its low bits up.
int elements_per_byte(DType dtype) {
  return is_storage_only(dtype) ? std::max(8 / width_of(dtype), 1) : 1;
}

size_t stored_bytes(DType dtype, const Extents& shape) {
  const int per_byte = elements_per_byte(dtype);
  return (element_count(shape) * size_of(dtype) + per_byte - 1) / per_byte;
}

Array unpack(std::span<const std::byte> bytes, DType dtype, const Extents& shape) {
  Array array(dtype, shape);
  const int width = width_of(dtype);
  const auto mask = static_cast<std::byte>((1 << width) - 1);
  size_t bit = 0;
  for (std::byte& element : array.bytes()) {
    element = bytes[bit / 8] >> bit % 8 & mask;
    bit += width;
  }
  return array;
}

Array from_bytes(std::span<const std::byte> bytes, DType dtype, const Extents& shape) {
  if (elements_per_byte(dtype) > 1) return unpack(bytes, dtype, shape);
  Array array(dtype, shape);
  std::ranges::copy(bytes, array.bytes().begin());
  if (dtype == DType::Bool) {
    for (std::byte& value : array.bytes()) value = std::min(value, std::byte{1});
  }
  return array;
}

/// A storage-only type's field holds what its raw data would, one element or one byte to a value.
template <class Field>
Array from_codes(const Field& values, DType dtype, const Extents& shape) {
  const int64_t count = static_cast<int64_t>(stored_bytes(dtype, shape)) / size_of(dtype);
  if (values.size() != count) {
    fail("it holds {} values, but {} of shape [{}] needs {}", values.size(), dtype,
         fmt::join(shape, ", "), count);
  }
  return from_bytes(from_field(values, bits_type(dtype), {count}).bytes(), dtype, shape);
}

}  // namespace

std::string element_type_name(int64_t element_type) {
  const std::string_view name = traits_of(element_type).name;
  return name.empty() ? fmt::format("number {}", element_type) : std::string(name);
}

DType to_dtype(int64_t element_type) {
  if (const std::optional<DType> dtype = traits_of(element_type).dtype) return *dtype;
  if (element_type == proto::TensorProto::UNDEFINED) fail("the element type is missing");
  reject("the element type {} is not supported", element_type_name(element_type));
}

uint64_t declared_bytes(const StoredTensor& tensor) {
  const auto bytes = [](const proto::TensorProto& dense) -> uint64_t {
    const int64_t count = element_count(Extents(dense.dims().begin(), dense.dims().end()));
    return (count * traits_of(dense.data_type()).bits + 7) / 8;
  };
  if (const auto* dense = std::get_if<const proto::TensorProto*>(&tensor)) return bytes(**dense);
  const proto::SparseTensorProto& sparse = *std::get<const proto::SparseTensorProto*>(tensor);
  return bytes(sparse.values()) + bytes(sparse.indices());
}

Array TensorReader::read(const StoredTensor& tensor) {
  if (const auto found = decoded_.find(tensor); found != decoded_.end()) return found->second;
  const Array array = std::visit([&](const auto* message) { return decode(*message); }, tensor);
  return decoded_.emplace(tensor, array).first->second;
}

Array TensorReader::decode(const proto::TensorProto& tensor) {
  const DType dtype = to_dtype(tensor.data_type());
  const Extents shape(tensor.dims().begin(), tensor.dims().end());
  const size_t size = stored_bytes(dtype, shape);
  if (tensor.has_segment()) fail("tensors in segments are not supported");

  if (tensor.data_location() == proto::TensorProto::EXTERNAL) {
    if (elements_per_byte(dtype) == 1 && dtype != DType::Bool)
      return external_.read(tensor, dtype, shape);
    return from_bytes(external_.read(tensor, DType::U8, {static_cast<int64_t>(size)}).bytes(),
                      dtype, shape);
  }
  if (!tensor.raw_data().empty()) {
    if (tensor.raw_data().size() != size) {
      fail("it holds {} bytes, but {} of shape [{}] needs {}", tensor.raw_data().size(), dtype,
           fmt::join(shape, ", "), size);
    }
    return from_bytes(bytes_of(tensor.raw_data()), dtype, shape);
  }
  if (is_storage_only(dtype)) return from_codes(tensor.int32_data(), dtype, shape);
  switch (dtype) {
    case DType::F32: return from_field(tensor.float_data(), dtype, shape);
    case DType::F64: return from_field(tensor.double_data(), dtype, shape);
    case DType::I64: return from_field(tensor.int64_data(), dtype, shape);
    case DType::U32:
    case DType::U64: return from_field(tensor.uint64_data(), dtype, shape);
    default: return from_field(tensor.int32_data(), dtype, shape);
  }
}

Array TensorReader::decode(const proto::SparseTensorProto& tensor) {
  const Array values = decode(tensor.values());
  const Extents shape(tensor.dims().begin(), tensor.dims().end());
  sparse_allowance_ += values.size() * kMaxSparsity - element_count(shape);
  if (sparse_allowance_ < 0) {
    fail(
        "it is sparse, with {} values in the shape [{}], but the limit is {} elements for each "
        "value",
        values.size(), fmt::join(shape, ", "), kMaxSparsity);
  }
  Array dense(values.dtype(), shape);
  if (values.size() == 0) return dense;

  // Each value has either one row-major position or an index for each axis.
  const Array indices = decode(tensor.indices());
  const bool flat = indices.shape() == Extents{values.size()};
  if (indices.dtype() != DType::I64 ||
      (!flat && indices.shape() != Extents{values.size(), std::ssize(shape)})) {
    fail("its sparse indices do not match its {} values", values.size());
  }
  const Extents limits = flat ? Extents{dense.size()} : shape;
  auto index = indices.elements<int64_t>().begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t limit : limits) {
      if (*index < 0 || *index >= limit) fail("its sparse index {} is out of range", *index);
      position = position * limit + *index++;
    }
    set_element(dense, position, element(values, i));
  }
  return dense;
}

}  // namespace ferrule::onnx
