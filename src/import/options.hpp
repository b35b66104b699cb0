// What the user tells the importer of a model, in any format.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "external/backends.hpp"
#include "support/array.hpp"

namespace ferrule {

struct ImportOptions {
  /// Fixes the shapes of inputs, by name. Dimensions that stay free become `Sym::size`.
  std::map<std::string, Extents> shapes;
  /// Turns inputs into weights, by name.
  std::map<std::string, Array> constants;
  /// Where external data lies. A model in memory has no folder.
  std::optional<std::filesystem::path> folder;
  /// If not null, receives the paths of the external data.
  std::vector<std::filesystem::path>* files_read = nullptr;
  /// If not null, the graph has an Offer for each node that one of them may claim.
  const Backends* backends = nullptr;
  /// Leaves a TFLite model's batch free even if nothing else is. See docs/tflite.md.
  bool frees_batch = false;
};

}  // namespace ferrule
