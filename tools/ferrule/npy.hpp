// NumPy's files: .npy for the command's inputs, and .npz for its results.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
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
HostArray read_npy(const std::filesystem::path& path);

struct NamedTensor {
  std::string name;
  Tensor tensor;
  bool fortran_order = false;  ///< Its first axis is the contiguous one.
};

/// Writes what numpy.savez would, atomically. Of several tensors with one name, the first is kept.
void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors);

}  // namespace ferrule::cli
