// The reference evaluator: each primitive computed as its definition reads, with sums in double
// precision. It is the oracle for generated code, and it folds constants. Shapes must be static.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// How many elements or terms evaluating a node computes. Nothing, if it mentions a free size or
/// needs the virtual machine, and so cannot be evaluated.
std::optional<int64_t> evaluation_steps(const Node& node);

/// Computes one node, other than an input, from its operands.
Array evaluate(const Node& node, std::span<const Array> operands);

/// Computes a graph's outputs from its inputs, which are in the graph's order.
std::vector<Array> evaluate(const Graph& graph, std::span<const Array> inputs);

/// Work on a large constant is in proportion to it if it takes this many steps for each element.
constexpr int64_t kStepsPerSourceElement = 16;

/// If a node can be computed at compile time at a fair cost, the size of the largest constant that
/// it comes from. `earlier` has the answers for the nodes before it.
std::optional<int64_t> constant_source_size(const Graph& graph, NodeId id,
                                            std::span<const std::optional<int64_t>> earlier);

/// Evaluates such a node. Errors name its sources, and a reshape shares its operand's elements.
Array evaluate_constant(const Graph& graph, NodeId id, std::span<const Array> operands);

}  // namespace ferrule
