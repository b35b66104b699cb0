// Quantised tensors, spelt in primitives. The passes find integer products in these spellings.
#pragma once

#include <optional>

#include "graph/builder.hpp"

namespace ferrule {

/// `steps - zero` as int32: a factor of an integer product. Both have one integer type.
Value centred(Value steps, const std::optional<Value>& zero);

/// Rounds floats to the nearest integers, with ties to even, adds `zero`, and saturates to `type`,
/// which has at most 16 bits. NaN gives the type's lowest value.
Value round_to_steps(Value x, const std::optional<Value>& zero, DType type);

/// The first `count` unsigned numbers of `bits` each that `bytes` holds along `axis`, as int32. A
/// byte has its first in its low bits.
Value unpack_bits(Value bytes, int axis, int bits, const Sym& count);

}  // namespace ferrule
