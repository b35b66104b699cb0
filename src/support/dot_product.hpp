// The instruction with which a target sums products of small integers into 32 bits. None saturates.
#pragma once

#include <string_view>

#include "support/target.hpp"

namespace ferrule {

/// The type in which a target's integer products take their left factor: uint8 with VNNI, int8 with
/// Arm's dot product, and otherwise int16. The right factor is always int8.
DType left_factor_type(const Target& target);

/// How many neighbouring terms one instruction adds to a sum, for a left factor of this type.
int terms_per_dot(const Target& target, DType left);

/// The feature that would give a target products of bytes, or nothing if there is none.
std::string_view dot_extension_of(const Target& target);
Target with_dot_extension(Target target);
Target without_dot_extension(Target target);

}  // namespace ferrule
