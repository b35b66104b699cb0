// What the passes have in common: rebuilding a graph node by node, and views that compose.
#pragma once

#include <functional>
#include <vector>

#include "graph/builder.hpp"

namespace ferrule {

/// One node of the old graph, on its way into the new one.
struct Rewrite {
  Graph& graph;  ///< The new graph.
  NodeId id;     ///< In the old graph.
  const Node& node;
  std::vector<Value> operands;  ///< In the new graph.

  /// The node as it was.
  Value keep() const { return graph.add(node.primitive, operands, node.type); }
};

/// Builds a graph in which each live node is replaced by what `rule` returns for it, a value of the
/// same type. Inputs are kept, and the nodes that a rule adds inherit the old node's sources.
Graph rewrite(const Graph& graph, const std::function<Value(const Rewrite&)>& rule);

/// The same for the inputs, which `rule` gets with their positions. One that is dead may be
/// dropped.
Graph rewrite_inputs(const Graph& graph,
                     const std::function<Value(const Rewrite&, size_t position)>& rule);

/// Like `view`, but a view of a view, or of a map with no operands, becomes one node.
Value composed_view(Value x, const Shape& shape, const Access& access, Scalar fill);
Value composed_view(Value x, const Shape& shape, const Indices& indices);

/// A map over another domain: the element at `axes_of(shape)` is the original's at `indices`.
Value reindexed_map(Graph& graph, const Map& map, const std::vector<Value>& operands,
                    const Shape& shape, const Indices& indices);

/// Like `concat`, but as a tree in which no node joins more than `most` parts.
Value concat_in_tree(std::vector<Value> parts, int axis, ptrdiff_t most);

/// The axes of `shape` on which an access depends.
std::vector<int> axes_read_by(const Access& access, const Shape& shape);

/// Some axes of a tensor, in a new order. The axes left out are those along which nothing varies.
struct AxisChoice {
  AxisChoice(const Shape& original, const std::vector<int>& axes);

  /// Views a tensor over the chosen axes as one of the original shape.
  Value restore(Value chosen) const;

  Shape original_shape;
  std::vector<int> axes;
  Shape shape;
  /// The original's indices, in terms of the chosen axes.
  Indices indices;
};

}  // namespace ferrule
