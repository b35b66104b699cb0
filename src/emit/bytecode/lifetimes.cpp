#include "emit/bytecode/lifetimes.hpp"

#include <algorithm>

namespace ferrule::bytecode {
namespace {

/// Which values share memory, and until when that is needed.
struct Memory {
  /// For each node, the kernel output that it is, or is a reshape of.
  std::vector<std::optional<NodeId>> owner;
  /// For each owner. What reaches a control node may be kept by it, and so is needed for ever.
  std::vector<size_t> last_use;
};

std::optional<NodeId> find_overwritten(const Graph& graph, const KernelCall& call, size_t step,
                                       int output, Memory& memory) {
  const auto owner_of = [&](int input) {
    const auto* id = std::get_if<NodeId>(&call.inputs[input]);
    return id != nullptr ? memory.owner[*id] : std::nullopt;
  };
  const auto is_permitted = [&](int input) {
    return std::ranges::count(call.in_place, Program::InPlace{input, output}) > 0;
  };
  for (int input = 0; input < std::ssize(call.inputs); ++input) {
    const std::optional<NodeId> owner = owner_of(input);
    if (!owner || memory.last_use[*owner] != step ||
        graph[*owner].type.dtype != graph[call.outputs[output]].type.dtype)
      continue;
    // The kernel may also read that memory through another operand, in any order.
    bool is_safe = true;
    for (int other = 0; other < std::ssize(call.inputs); ++other)
      is_safe = is_safe && (owner_of(other) != owner || is_permitted(other));
    if (!is_safe) continue;
    ++memory.last_use[*owner];  // No other output can have it.
    return std::get<NodeId>(call.inputs[input]);
  }
  return std::nullopt;
}

}  // namespace

Lifetimes::Lifetimes(const ScheduledGraph& scheduled)
    : dying_(scheduled.steps.size()), overwritten_(scheduled.graph->size()) {
  const Graph& graph = *scheduled.graph;
  const size_t end = scheduled.steps.size();
  std::vector<size_t> last_use(graph.size(), end);
  Memory memory{std::vector<std::optional<NodeId>>(graph.size()), last_use};
  const auto use = [&](NodeId id, size_t step, size_t memory_until) {
    last_use[id] = step;
    if (const std::optional<NodeId> owner = memory.owner[id])
      memory.last_use[*owner] = std::max(memory.last_use[*owner], memory_until);
  };

  for (size_t index = 0; index < end; ++index) {
    const ScheduledGraph::Step& step = scheduled.steps[index];
    const Node& node = graph[step.node];
    for (const NodeId id : nodes_read(graph, step)) use(id, index, is_control(node) ? end : index);
    for (const NodeId id : step.call ? step.call->outputs : std::vector{step.node}) {
      last_use[id] = memory.last_use[id] = index;
      if (node.is<Overwrite>() || is_control(node)) continue;
      memory.owner[id] = step.call ? id : memory.owner[node.operands[0]];
    }
  }
  for (const Graph::Output& output : graph.outputs()) use(output.node, end, end);

  for (NodeId id = 0; id < graph.size(); ++id) {
    if (last_use[id] < end) dying_[last_use[id]].push_back(id);
  }
  for (size_t index = 0; index < end; ++index) {
    const std::optional<KernelCall>& call = scheduled.steps[index].call;
    for (int output = 0; call && output < std::ssize(call->outputs); ++output)
      overwritten_[call->outputs[output]] = find_overwritten(graph, *call, index, output, memory);
  }
}

}  // namespace ferrule::bytecode
