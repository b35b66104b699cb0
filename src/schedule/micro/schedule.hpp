// Loops for a layer on a microcontroller: all of it at once, or one row of its output.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "loops/ir.hpp"
#include "schedule/micro/layer.hpp"

namespace ferrule::micro {

struct Routine {
  /// Its buffers start with the layer's. Weights are constants, and nothing in it is unused.
  loops::Function function;
  /// If it computes one row, the number of that, which its caller passes.
  std::optional<Sym> row;
  std::string kind;  ///< One word, such as "dense" or "window".
};

/// A tensor's rows run along its first axis that is longer than 1.
std::optional<int> row_axis(const Shape& shape);

/// For the buffers that hold only their latest rows, how many. Row y is then at y modulo that.
using Rings = std::map<int, int64_t>;

/// The layer's arithmetic has been simplified.
Routine schedule(Layer layer, Core core);

/// Whether each stage computes whole rows of the output, in their own places.
bool can_run_by_rows(const Layer& layer);
Routine schedule_row(Layer layer, Core core, const Rings& rings);

/// Roughly how many instructions a call takes.
int64_t estimate_instructions(const Routine& routine);

}  // namespace ferrule::micro
