// TFLite's windows over channels-last images, in the terms of graph/builder.hpp.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/builder.hpp"

namespace ferrule::tflite {

/// Each list has an item for each spatial axis.
struct WindowOptions {
  int8_t padding = 0;  ///< A schema::Padding.
  Shape taps;
  Extents strides;
  Extents dilations;  ///< Empty for none.
};

/// The window over an image of shape [batch, spatial..., channels].
std::vector<WindowAxis> sliding_window(Graph& graph, const Shape& image,
                                       const WindowOptions& options);

}  // namespace ferrule::tflite
