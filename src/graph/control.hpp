// Branches, loops, and tensors that are filled in place. The conventions are those of builder.hpp.
//
//   const Values sum = repeat(graph, x.extent(0), {zeros}, [&](Turn& turn) -> Next {
//     return {{turn.carried[0] + row(turn.capture(x), 0, turn.number)}};
//   }).carried;
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "graph/region.hpp"
#include "support/rejection.hpp"

namespace ferrule {

/// A bool scalar that says whether `a < b`.
Value is_below(Graph& graph, const Sym& a, const Sym& b);
/// Stops the run with `complaint` unless all of a bool tensor is true.
void require_all(Value condition, const std::string& complaint);

// Tensors that are filled in place.

Value allocate(Graph& graph, DType dtype, Shape shape);
/// Writes `part` with its first element at `corner`. It may lack leading axes of `target`. The
/// rules of Overwrite apply: from here on, only the result may be read.
Value overwrite(Value target, Value part, Indices corner);

// Branches.

/// The results of one of two regions, by a bool scalar. Where they differ in an extent, the result
/// has a new size, and where they differ in rank it has none.
Values choose(Value condition, Region& then, const Values& then_results, Region& otherwise,
              const Values& otherwise_results);

using Branch = std::function<Values(Region&)>;
Values branch(Value condition, const Branch& then, const Branch& otherwise);

// Loops.

/// The body of a loop, as it is being built.
struct Turn : Region {
  using Region::Region;

  Sym number;  ///< From 0.
  Values carried;
};

/// What a turn leaves behind.
struct Next {
  Values carried;                ///< Extents may change from turn to turn, but not a tensor's rank.
  Values emitted;                ///< Tensors to stack. Each has one shape in every turn.
  std::optional<Value> proceed;  ///< A bool scalar, which ends the loop if it is false.
};

struct LoopResults {
  Values carried;
  Values stacked;  ///< What was emitted, with the turns as a new first axis.
  Value turns;     ///< How many there were, as an int64 scalar.
};

/// What `loop` throws if a carried tensor changes rank.
class RankChange : public Rejection {
 public:
  using Rejection::Rejection;
};

/// A body is first built for the types of the initial values, and then again for wider types until
/// they cover what it carries on. So it must change nothing but its Turn.
using LoopBody = std::function<Next(Turn&)>;

/// Makes at most `limit` turns, and none if the bool scalar `condition` is false.
LoopResults loop(Graph& graph, const std::optional<Sym>& limit, std::optional<Value> condition,
                 const Values& initial, const LoopBody& body);

inline LoopResults repeat(Graph& graph, const Sym& count, const Values& initial,
                          const LoopBody& body) {
  return loop(graph, count, std::nullopt, initial, body);
}

inline LoopResults repeat_while(Value condition, const Values& initial, const LoopBody& body) {
  return loop(condition.graph(), std::nullopt, condition, initial, body);
}

}  // namespace ferrule
