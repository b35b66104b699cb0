// A graph whose nodes have devices, with a copy wherever a value crosses between them.
//
// A copy is an Extern whose function the executor provides. So nothing fuses across one, and every
// kernel's operands are on its own device.
#pragma once

#include <dlpack/dlpack.h>

#include <map>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

struct Devices {
  /// Where each node runs, and leaves its value. Empty if all are on the CPU.
  std::vector<DLDeviceType> nodes;
  std::map<NodeId, std::vector<Devices>> regions;

  DLDeviceType operator[](NodeId id) const { return nodes.empty() ? kDLCPU : nodes.at(id); }
  const Devices& of_region(NodeId id, size_t number) const {
    return nodes.empty() ? *this : regions.at(id).at(number);
  }
};

struct PlacedGraph {
  Graph graph;
  Devices devices;
};

/// Adds the Extern and the Yield of a copy, and returns the Yield.
Value add_copy(Value x);
/// Whether a node is the Extern of a copy.
bool is_copy(const Node& node);

/// The graph's text, with each node's device.
std::string to_string(const Graph& graph, const Devices& devices);

}  // namespace ferrule
