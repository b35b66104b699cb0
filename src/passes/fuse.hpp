// Fusion: which nodes are computed together in one kernel, and which tensors reach memory.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

enum class Placement : uint8_t {
  Inline,  ///< Its expression is part of its users'. A view may be inlined in many kernels.
  Local,   ///< A stage of one kernel, which its schedule keeps in scratch memory.
  Stored,  ///< A tensor of the program: an input, a constant, or a kernel's output.
};

struct Fusion {
  std::vector<Placement> placements;  ///< For each node.
  /// The stored nodes that each kernel computes, in an order in which they can run. A control node
  /// is a group of its own, and so are the Yields of an Extern.
  std::vector<std::vector<NodeId>> groups;
};

/// - A contraction or a reduction takes the maps that follow it as its epilogue.
/// - Other maps join their user if it reads each element once, and are a local stage of a
///   contraction.
/// - Reductions along axes and the maps between them are stages of one kernel, which is that of a
///   contraction if the last of them is its factor.
/// - A cheap contraction is a stage of the window that reads it, a depthwise convolution of the
///   matrix product that reads it, and the scores of attention of its second product.
/// - The parts of a concatenation are computed straight into their slices, or else where a map or a
///   reduction reads them.
/// - Several copies out of one tensor are the outputs of one kernel, and so are maps and reductions
///   that share a large tensor.
Fusion fuse(const Graph& graph);

/// The last step of that: merges kernels of maps and reductions that touch the same large tensor.
void merge_groups(const Graph& graph, Fusion& fusion);

/// Whether a node shapes the loops of its stage. A stage has at most one such.
inline bool is_anchor(const Node& node) { return node.is<Reduce>() || node.is<Contract>(); }

/// Whether an access of a node has an index that is a position plus a tap of a window.
bool slides(const Access& access, const Node& node);

/// The graph's text, with each node's placement.
std::string to_string(const Graph& graph, const Fusion& fusion);

}  // namespace ferrule
