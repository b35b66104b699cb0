// The walk over a model's nodes, into its functions and its subgraphs.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graph/region.hpp"
#include "import/onnx/model.hpp"
#include "import/onnx/tensors.hpp"
#include "import/options.hpp"

namespace ferrule::onnx {

/// How often all that follows a node may be built twice, because its results may have either rank.
constexpr int kMaxForks = 100;
/// A body is built again when its types widen, and with it the bodies inside it.
constexpr int kMaxBodyBuilds = 10'000;

void check_opset(int64_t opset);

/// Builds the model's nodes in `graph`, and returns its outputs.
Values walk(Graph& graph, const Model& model,
            const std::vector<std::pair<std::string, Value>>& inputs, TensorReader& tensors,
            const ImportOptions& options);

}  // namespace ferrule::onnx
