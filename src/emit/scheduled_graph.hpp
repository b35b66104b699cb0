// A graph after fusion and scheduling: its steps in order, with the arguments of each kernel call.
// Both executors' programs are made from it.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "emit/program.hpp"
#include "passes/devices.hpp"

namespace ferrule {

struct KernelCall {
  /// A weight in the order in which the kernel reads it. Calls that pack alike share the elements.
  using PackedWeight = Array;
  /// An empty tensor, whose shape passes free sizes.
  using Sizes = TensorType;
  using Input = std::variant<NodeId, PackedWeight, Sizes>;

  std::optional<int> kernel;  ///< Without one, the input is copied to the output's device.
  std::vector<Input> inputs;
  std::vector<NodeId> outputs;
  std::vector<Program::InPlace> in_place;
  std::vector<std::string> sources;
};

struct ScheduledGraph {
  /// With no call, the node is a reshape or a control node.
  struct Step {
    NodeId node = 0;
    std::optional<KernelCall> call;
    std::vector<ScheduledGraph> regions;
  };

  const Graph* graph = nullptr;
  const Devices* devices = nullptr;
  std::vector<Step> steps;
};

/// The nodes whose values a step needs as they are. A weight that it reads packed is not one.
std::vector<NodeId> nodes_read(const Graph& graph, const ScheduledGraph::Step& step);

/// The graph is static, and has no control node.
Program make_program(const ScheduledGraph& scheduled, std::vector<Program::Kernel> kernels);

}  // namespace ferrule
