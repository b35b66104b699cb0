// Reading an image at places that come from data.
//
// Such a read is separable: along each spatial axis a point has a few taps, and it reads every
// combination of them.
#pragma once

#include <vector>

#include "graph/builder.hpp"

namespace ferrule::onnx {

/// Along one axis. Both broadcast to the shape of the points, with one more axis for the taps.
struct Taps {
  Value places;  ///< Whole floats. A place outside the image reads zero.
  Value weights;
};

/// `x` with a last axis of 1, ready to be broadcast against taps.
Value before_taps(Value x);
/// 0, 1, ..., count - 1, with the type of `model`.
Value steps_like(Value model, const Sym& count);

/// The two neighbours of each position.
Taps linear_taps(Value position);

/// Combines with `op`, for each point of `shape`, the weighted elements that its taps read. `x` is
/// [images, channels, spatial...]. Axis 1 of `shape` is the channel, and `images` has an index for
/// each of axis 0.
Value read_taps(Op op, Value x, Value images, const Shape& shape, const std::vector<Taps>& axes);

}  // namespace ferrule::onnx
