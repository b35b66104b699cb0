// The functions by which ONNX defines some of its operators. They come from the onnx package when
// Ferrule is built, and stand for the operators that the table in operators.hpp lacks.
#pragma once

#include "import/onnx/model.hpp"

namespace ferrule::onnx {

/// The definition that is in force in `opset`, or else the first. Null if there is none.
const Function* find_definition(const OperatorName& name, int64_t opset);

}  // namespace ferrule::onnx
