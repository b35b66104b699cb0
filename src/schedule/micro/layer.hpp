// What a schedule for a microcontroller takes. Unlike the others, it sees the weights' values.
#pragma once

#include <map>

#include "loops/kernel.hpp"

namespace ferrule::micro {

enum class Core : uint8_t {
  Portable,  ///< Scalars alone.
  Dsp,       ///< A Cortex-M4: two int16 products to an instruction, and 14 registers.
  Helium,    ///< A Cortex-M55: all that, and 8 vectors of 16 bytes.
};

/// A kernel with static shapes, one output and no local stage.
struct Layer {
  Kernel kernel;
  std::map<int, Array> weights;  ///< By buffer.
  int output = 0;

  /// Returns the new buffer.
  int add_weights(Array values) {
    const int buffer =
        kernel.add_buffer(Buffer::Role::Weight, {values.dtype(), shape_of(values.shape())});
    weights.emplace(buffer, std::move(values));
    return buffer;
  }
};

}  // namespace ferrule::micro
