// Lays out a model's shared library: the header, kernels, metadata, graph or bytecode, and weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "codegen/llvm/imports.hpp"
#include "emit/linked_weights.hpp"
#include "support/target.hpp"

namespace ferrule {

struct LibraryContents {
  /// What there is one of for each target.
  struct Level {
    Target target;
    std::string metadata;
    std::vector<std::byte> module_blob;  ///< May be empty.
    /// Where its linked parameters lie among the weights. Their storage ids count up from the one
    /// that is given.
    std::vector<uint64_t> weight_offsets;
    size_t first_weight_storage_id = 0;
  };

  std::vector<formats::Bytes> objects;
  std::vector<Level> levels;  ///< Of one architecture, with the lowest first.
  WeightSection weights;
  /// An exported symbol, and the text of the same length that replaces its name after linking.
  std::pair<std::string_view, std::string_view> renaming;
  std::optional<ExternalImports> external;  ///< If some of the objects are external code.
};

std::vector<std::byte> build_library(const LibraryContents& contents,
                                     WeightUse use = WeightUse::Keep);

/// What the metadata gives as `device_architecture`.
inline int oldest_architecture(const Target& target) {
  return target.gpu && !target.gpu->architectures.empty() ? target.gpu->architectures.front() : 0;
}

}  // namespace ferrule
