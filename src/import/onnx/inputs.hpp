// Reconciles the inputs that a model declares with the shapes and constants that the user gives.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "import/onnx/model.hpp"
#include "import/options.hpp"

namespace ferrule::onnx {

/// Adds the model's inputs to `graph`, as arguments or as the constants that the user made of them.
/// An input that has an initializer is a weight, and is left out unless the user replaces it.
std::vector<std::pair<std::string, Value>> bind_inputs(Graph& graph, const Model& model,
                                                       const ImportOptions& options);

/// Refuses the kinds of value that Ferrule lacks.
Container container_of(const Declaration& value);

/// Each extent of a declared shape, as a number or a name.
std::vector<std::string> spell(const std::vector<Dimension>& shape);

}  // namespace ferrule::onnx
