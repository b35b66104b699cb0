// NumPy's archive of arrays, in which the command saves its results.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "ferrule/runtime.hpp"

namespace ferrule::cli {

struct NamedTensor {
  std::string name;
  Tensor tensor;
  bool fortran_order = false;  ///< Its first axis is the contiguous one.
};

/// Writes what numpy.savez would, atomically. Of several tensors with one name, the first is kept.
void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors);

}  // namespace ferrule::cli
