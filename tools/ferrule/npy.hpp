// NumPy's file of one array, in which the command takes its inputs.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/runtime.hpp"

namespace ferrule::cli {

/// The code of elements whose file gives only their size, as it does for the types of ml_dtypes.
constexpr uint8_t kUnnamedType = kDLOpaqueHandle;

bool is_unnamed_in_npy(DLDataType dtype);

/// A tensor that owns its elements, in the host's byte order.
struct HostArray {
  DLDataType dtype{};
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  ///< In elements. Empty for row-major order.
  std::vector<std::byte> data;

  DLTensor view() const;
};

/// A result that owns the array.
Tensor to_tensor(HostArray array);

/// Reads versions 1 to 3 of the format, in either memory order and either byte order.
HostArray parse_npy(std::string_view file);
HostArray read_npy(const std::filesystem::path& path);

/// All of a file that comes before the elements.
std::string npy_header(DLDataType dtype, std::span<const int64_t> shape, bool fortran_order);

}  // namespace ferrule::cli
