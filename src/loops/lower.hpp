// From a fused group of graph nodes to a kernel's stages.
#pragma once

#include <string>
#include <vector>

#include "loops/kernel.hpp"
#include "passes/fuse.hpp"

namespace ferrule {

struct LoweredGroup {
  Kernel kernel;
  /// The node that each of the kernel's buffers holds.
  std::vector<NodeId> nodes;
  /// The source model's nodes that the kernel computes, in the model's order.
  std::vector<std::string> sources;
  /// The size that each of the kernel's stands for.
  std::vector<Sym> sizes;
};

LoweredGroup lower(const Graph& graph, const Fusion& fusion, const std::vector<NodeId>& outputs);

/// The node whose memory a value is, under its own shape or another.
NodeId storage_of(const Graph& graph, NodeId id);

}  // namespace ferrule
