// The instruction with which a target sums products of small integers into 32 bits. None saturates.
#pragma once

#include <string_view>

#include "support/target.hpp"

namespace ferrule {

/// Two products of a uint8 and a weight of at most this magnitude fit in an int16.
constexpr int kSmallWeight = 64;

/// The types in which a target's integer products take their left factor. The right one is int8.
struct LeftTypes {
  DType usual = DType::I16;            ///< uint8 with VNNI, and int8 with Arm's dot product.
  DType beside_small_weights = usual;  ///< uint8 on any x86.
  /// Of a microcontroller, which sums even depthwise products in integers, and has no memory for a
  /// padded copy of a factor.
  bool is_frugal = false;
};

LeftTypes left_types_of(const Target& target);

/// How many neighbouring terms one instruction adds to a sum, for a left factor of this type.
int terms_per_dot(const Target& target, DType left, bool has_small_weights);

/// The feature that would give a target products of bytes, or nothing if there is none.
std::string_view dot_extension_of(const Target& target);
bool has_dot_extension(const Target& target);
Target with_dot_extension(Target target);
Target without_dot_extension(Target target);

}  // namespace ferrule
