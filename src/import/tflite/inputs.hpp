// Reconciles the inputs that a model declares with the shapes and constants that the user gives.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "import/options.hpp"
#include "import/tflite/model.hpp"

namespace ferrule::tflite {

/// Whether the extents that the inputs' signatures leave open stay free. The converter opens the
/// batch of nearly every model, so that alone does not count.
bool has_free_sizes(const Model& model, const ImportOptions& options);

/// The tensor's stored shape, or its signature with a free size for each open extent.
Shape declared_shape(const Tensor& tensor, bool frees_sizes);

/// Each extent, as a number or a name.
std::vector<std::string> spell(const Shape& shape);

/// The model's inputs, as arguments of `graph` or as the constants that the user made of them.
std::vector<Value> bind_inputs(Graph& graph, const Model& model, const ImportOptions& options);

}  // namespace ferrule::tflite
