// Sequences and optionals as the C API spells them: a vector of handles, each to another DLTensor.
#pragma once

#include <span>
#include <vector>

#include "runtime/core/tensor.hpp"

namespace ferrule::runtime {

inline bool is_list(const DLTensor& value) { return value.dtype.code == kDLOpaqueHandle; }

/// Of a list that has been checked.
inline std::span<const DLTensor* const> items_of(const DLTensor& list) {
  return {reinterpret_cast<const DLTensor* const*>(data_of(list)),
          static_cast<size_t>(list.shape[0])};
}

const DLTensor& empty_list();

/// A list for the user, which frees the items that are still in it.
OwnedTensor make_list(std::vector<OwnedTensor> items);

/// A compact copy for the user, of a tensor or of a list and all that is in it. A tensor on a GPU
/// stays there unless `to_host` is set.
OwnedTensor copy_value(const DLTensor& value, bool to_host);

}  // namespace ferrule::runtime
