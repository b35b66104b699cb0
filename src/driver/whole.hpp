// A whole static graph as one function: its kernels one after another, with what passes between
// them in scratch memory.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "driver/dump.hpp"
#include "graph/graph.hpp"
#include "loops/ir.hpp"
#include "schedule/choices.hpp"
#include "support/target.hpp"

namespace ferrule {

struct WholeFunction {
  /// Its arguments are the graph's inputs, and then the outputs that are not written into one. They
  /// must not overlap, except that inputs which are only read may.
  loops::Function function;
  /// All that `attrs` can set, with the values that were used.
  std::vector<Choice> choices;
};

/// The graph is as `prepare_graph` leaves it. Its last outputs are written into the inputs at the
/// positions in `assigned`, which have their element types and counts. Every read of such an input
/// sees its old contents. An unknown name in `attrs`, or a value out of range, throws Error.
WholeFunction schedule_whole(const Graph& graph, const std::vector<int>& assigned,
                             const Target& target, const std::map<std::string, int64_t>& attrs,
                             Dump& dump);

}  // namespace ferrule
