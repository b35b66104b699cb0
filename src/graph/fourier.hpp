// The discrete Fourier transform, as matrix products. The conventions are those of builder.hpp.
#pragma once

#include "graph/builder.hpp"

namespace ferrule {

enum class Direction : int8_t { Forward = -1, Inverse = 1 };

/// The first `count` bins of the transform of `x`, as [..., count, 2]. `x` is [..., length, 1] if
/// it is real, and [..., length, 2] if it is complex. Neither direction divides by the length.
Value fourier_transform(Value x, Direction direction, const Sym& count);

/// The complex conjugate of a tensor whose last axis has the two parts.
Value conjugate(Value x);

}  // namespace ferrule
