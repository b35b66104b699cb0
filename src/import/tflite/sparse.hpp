// TFLite's sparse constants, which Ferrule stores whole.
#pragma once

#include "import/tflite/model.hpp"

namespace ferrule::tflite {

/// The tensor has sparsity parameters, and its data has just the elements that they place.
Array densify(const Tensor& tensor, DType dtype);

}  // namespace ferrule::tflite
