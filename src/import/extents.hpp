// Extents that a model of any format computes. Like those of graph/sizes.hpp, these functions cost
// nothing where the answer is known, and otherwise check when the model runs.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// Far above any real stride or padding, and small enough that a product of two cannot overflow.
constexpr int64_t kMaxWindowValue = int64_t{1} << 24;

/// Whether a formula has a size that is not a dimension of the model's inputs.
bool is_derived(const Sym& value);

/// Such as "[batch, ?, 3]", for messages. The mark stands for what only the run will know.
std::string spell_known(const std::vector<Sym>& values);

/// A formula that is not negative, or a size in its place if it is long or hides its sign. Chains
/// of operators that clamp their extents would otherwise double the formulas at each step.
Sym shortened(Graph& graph, const Sym& value);

/// `x`, with sizes in place of its extents if their formulas are very long, alone or multiplied
/// out. Done to each node's results, this bounds the cost of any chain of nodes.
Value with_short_extents(Value x);

/// Keeps a shape whose extents come from data within kMaxElements, so that no address overflows.
void require_within_limit(Graph& graph, const Shape& shape);

/// `extent` / `parts`, which must leave no remainder.
Sym even_share(Graph& graph, const Sym& extent, const Sym& parts, const std::string& complaint);

/// The extent that gives `others` as many elements as `from`: the -1 of a reshape.
Sym inferred_extent(Shape from, const Shape& others);

}  // namespace ferrule
