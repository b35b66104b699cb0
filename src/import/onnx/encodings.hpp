// ONNX declares no scale for a model's quantised inputs and outputs. The nodes beside them have it.
#pragma once

#include "ferrule/compiler.hpp"
#include "import/onnx/model.hpp"

namespace ferrule::onnx {

/// Gives a scale and a zero point to each that the model converts with one constant pair.
void add_encodings(const Model& model, SourceDescription& description);

}  // namespace ferrule::onnx
