// The attributes that convolutions and pools share: strides, dilations and the kinds of padding.
#pragma once

#include <vector>

#include "import/onnx/node.hpp"

namespace ferrule::onnx {

constexpr int kMaxSpatialAxes = 6;

struct Window {
  std::vector<WindowAxis> axes;
  /// As the model states it. With `ceil_mode`, a last window may reach past it.
  Shape end_padding;
};

/// The weights of a convolution of `x`, with static extents for their taps.
Value with_fixed_taps(const Node& node, Value weights, Value x);
Extents taps_of(Value weights);

/// The window with `taps` that slides over `x`, which is [batch, channels, spatial...].
Window sliding_window(const Node& node, Value x, const Extents& taps, bool ceil_mode);

/// The same for ConvTranspose.
std::vector<WindowAxis> transposed_window(const Node& node, Value x, const Extents& taps);

}  // namespace ferrule::onnx
