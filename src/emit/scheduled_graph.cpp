#include "emit/scheduled_graph.hpp"

#include <map>

namespace ferrule {
namespace {

using TensorId = Program::TensorId;

class ProgramWriter {
 public:
  ProgramWriter(const Graph& graph, const Devices& devices) : graph_(graph), devices_(devices) {}

  Program run(const ScheduledGraph& scheduled) {
    for (const NodeId id : graph_.inputs())
      program_.inputs.push_back({graph_[id].as<Input>()->name, tensor_of(id)});
    for (const ScheduledGraph::Step& step : scheduled.steps)
      program_.calls.push_back(step.call ? kernel_call(*step.call) : reshape_call(step.node));
    for (const Graph::Output& output : graph_.outputs())
      program_.outputs.push_back({output.name, tensor_of(output.node)});
    return std::move(program_);
  }

 private:
  TensorId add_tensor(Program::Tensor tensor) {
    program_.tensors.push_back(std::move(tensor));
    return static_cast<TensorId>(program_.tensors.size()) - 1;
  }

  TensorId tensor_of(NodeId id) {
    if (const auto found = tensors_.find(id); found != tensors_.end()) return found->second;
    const Node& node = graph_[id];
    Program::Tensor tensor{node.type.dtype, extents_of(node.type.shape), {}, devices_[id]};
    if (const auto* constant = node.as<Constant>()) tensor.weight = constant->value;
    return tensors_[id] = add_tensor(std::move(tensor));
  }

  TensorId tensor_of(const KernelCall::Input& input, DLDeviceType device) {
    if (const auto* id = std::get_if<NodeId>(&input)) return tensor_of(*id);
    const Array& weight = std::get<KernelCall::PackedWeight>(input);
    const auto [entry, is_new] = packed_.try_emplace({weight.bytes().data(), device});
    if (is_new) entry->second = add_tensor({weight.dtype(), weight.shape(), weight, device});
    return entry->second;
  }

  Program::Call reshape_call(NodeId id) {
    const Node& node = graph_[id];
    return {std::nullopt, {tensor_of(node.operands[0])}, {tensor_of(id)}, {}, node.sources};
  }

  Program::Call kernel_call(const KernelCall& source) {
    Program::Call call{source.kernel, {}, {}, source.in_place, source.sources};
    const DLDeviceType device = devices_[source.outputs.front()];
    for (const KernelCall::Input& input : source.inputs)
      call.inputs.push_back(tensor_of(input, device));
    for (const NodeId output : source.outputs) call.outputs.push_back(tensor_of(output));
    return call;
  }

  const Graph& graph_;
  const Devices& devices_;
  Program program_;
  std::map<NodeId, TensorId> tensors_;
  std::map<std::pair<const std::byte*, DLDeviceType>, TensorId> packed_;
};

}  // namespace

std::vector<NodeId> nodes_read(const Graph& graph, const ScheduledGraph::Step& step) {
  const Node& node = graph[step.node];
  if (!step.call) return node.operands;
  std::vector<NodeId> nodes;
  for (const KernelCall::Input& input : step.call->inputs) {
    if (const auto* id = std::get_if<NodeId>(&input)) nodes.push_back(*id);
  }
  if (node.is<Overwrite>()) nodes.push_back(node.operands[0]);
  return nodes;
}

Program make_program(const ScheduledGraph& scheduled, std::vector<Program::Kernel> kernels) {
  Program program = ProgramWriter(*scheduled.graph, *scheduled.devices).run(scheduled);
  program.kernels = std::move(kernels);
  return program;
}

}  // namespace ferrule
