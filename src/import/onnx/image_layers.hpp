// Layers over images, as a node's attributes describe them, for the float and the quantised
// operators to share. An image is [batch, channels, spatial...].
#pragma once

#include <functional>

#include "import/onnx/node.hpp"

namespace ferrule::onnx {

/// With no bias.
Value convolve_by(const Node& node, Value x, Value weights);
Value average_by(const Node& node, Value x);

/// Applies a layer to a tensor that has its channels last if the node's `channels_last` says so.
Value with_channels_first(const Node& node, Value x, const std::function<Value(Value)>& layer);

}  // namespace ferrule::onnx
