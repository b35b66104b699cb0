// The passes over the graph IR. Each returns a new graph with the same inputs and outputs, and
// without the nodes that no output needs.
#pragma once

#include <functional>
#include <string_view>

#include "graph/graph.hpp"
#include "support/dot_product.hpp"

namespace ferrule {

/// Local algebra: composes views, moves literals into the maps that use them, computes a map of
/// broadcast operands before the broadcast, and removes empty tensors and trivial reductions.
Graph simplify(const Graph& graph);

/// Turns each product of quantised factors into a sum of integers, with the scales outside it. The
/// left factor gets one of `left_types` where it can, or else int16, and the right one int8.
Graph multiply_integers(const Graph& graph, LeftTypes left_types);

/// The elements and terms that folding may yet compute for one model, its regions included. That is
/// in proportion to its weights, so a small file cannot take much time or memory.
class FoldingBudget {
 public:
  explicit FoldingBudget(const Graph& model);

  /// Takes nothing, and returns false, if there is not enough.
  bool spend(int64_t steps);

 private:
  int64_t steps_;
};

/// Computes what depends on no input, unless the result would be much larger than its sources, or
/// is a wider form of weights.
Graph fold_constants(Graph graph, FoldingBudget& budget);
/// The same with a budget of its own.
Graph fold_constants(const Graph& graph);

/// Merges nodes that compute the same thing.
Graph eliminate_common_nodes(const Graph& graph);

/// Chooses the order of each tensor's axes in memory. A contraction puts last the axis along which
/// it is best vectorised, which makes convolutions channels-last, and every other node follows its
/// operands. The views that restore the model's order compose and cancel, except at the outputs.
Graph choose_layouts(const Graph& graph);

/// Folds a constant scale that follows a contraction, such as a batch norm's, into its weights, and
/// joins the shifts around it into one bias. Weights that stay narrow get one scale after the sum.
Graph fold_scales(const Graph& graph);

/// Divides the product of a softmax and a matrix, in place of the softmax's own elements.
Graph defer_normalisation(const Graph& graph);

/// Gives each user of dequantised bytes its own copy of the dequantising, so that it is the bytes
/// that are stored between kernels.
Graph widen_for_each_user(const Graph& graph);

/// Makes two steps of each reduction that is too long for one thread.
Graph split_reductions(const Graph& graph);

/// Moves constants into the regions that capture them, optimises each region, and drops the
/// operands that it turns out not to need.
Graph optimize_regions(const Graph& graph, const std::function<Graph(Graph)>& optimize_one);

using PassObserver = std::function<void(std::string_view pass, const Graph& result)>;

/// Runs the passes above, in the order that optimize.cpp lists.
Graph optimize(Graph graph, const PassObserver& observe = {}, LeftTypes left_types = {});

}  // namespace ferrule
