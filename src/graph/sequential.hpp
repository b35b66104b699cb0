// Scans, scatters and sorts, and the operations that are made of them. The conventions are those of
// builder.hpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// Running totals with Add, Mul, Min or Max. Each includes its own element.
Value scan(Op op, Value x, int axis);

struct RunningOrder {
  bool is_reversed = false;   ///< The totals run from the end of the axis.
  bool is_exclusive = false;  ///< Each leaves its own element out.
};

/// A scan with either of those variations.
Value running_totals(Op op, Value x, int axis, RunningOrder order);

/// The primitive itself. The tensors in `picks` broadcast to the shape of `updates`.
Value scatter(Value data, Value updates, const std::vector<Value>& picks, Scatter scatter);

/// NumPy's take_along_axis, without broadcasting: `indices` stand in for the index along `axis`,
/// and are no larger than `data` along the others.
Value take_along(Value data, Value indices, int axis);
/// Its inverse: `data`, with `updates` written where take_along would read them.
Value put_along(Value data, Value indices, Value updates, int axis,
                std::optional<Op> combine = std::nullopt);

/// The first `count` of the int64 indices that sort `x` along `axis`. Equal elements keep their
/// order, and NaN is the greatest. `count` is known to be at most the extent.
Value argsort(Value x, int axis, const Sym& count, bool descending = false);

/// The int64 positions where a bool vector is true. Their number is a new size called `name`.
Value true_positions(Value mask, const std::string& name);
/// The same where their number is known.
Value true_positions(Value mask, const Sym& count);

}  // namespace ferrule
