// What the user tells the importer of a model, in any format.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "external/backends.hpp"
#include "graph/graph.hpp"

namespace ferrule {

using NamedNodes = std::vector<std::pair<std::string, NodeId>>;

struct ImportOptions {
  /// Fixes the shapes of inputs, by name. Dimensions that stay free become `Sym::size`.
  std::map<std::string, Extents> shapes;
  /// Turns inputs into weights, by name.
  std::map<std::string, Array> constants;
  /// The model's absolute path, beside which external data lies. A model in memory has none.
  std::optional<std::filesystem::path> path;
  /// If not null, receives the paths of the external data.
  std::vector<std::filesystem::path>* files_read = nullptr;
  /// If not null, the graph has an Offer for each node that one of them may claim.
  const Backends* backends = nullptr;
  /// If not null, receives the results of the nodes of an ONNX model's main graph, in order.
  NamedNodes* tensors = nullptr;
  /// Leaves a TFLite model's batch free even if nothing else is. See docs/tflite.md.
  bool frees_batch = false;
  /// A recurrent layer of at most so many steps is written out, and needs no loop.
  int64_t unrolled_steps = 4;
};

}  // namespace ferrule
