#include "driver/verify/checkpoints.hpp"

#include <algorithm>
#include <map>

namespace ferrule {
namespace {

/// The errors of float64 are too small to move a rounding.
bool is_coarse(DType dtype) { return is_float(dtype) && dtype != DType::F64; }

std::map<NodeId, std::string> output_names(const Graph& graph) {
  std::map<NodeId, std::string> names;
  for (const Graph::Output& output : graph.outputs()) names.emplace(output.node, output.name);
  return names;
}

}  // namespace

std::vector<Checkpoint> find_checkpoints(const Graph& graph) {
  const std::map<NodeId, std::string> outputs = output_names(graph);
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  std::vector<bool> varies(graph.size());
  std::vector<bool> is_inexact(graph.size());
  std::vector<Checkpoint> checkpoints;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const auto any_operand = [&](const std::vector<bool>& flags) {
      return std::ranges::any_of(node.operands, [&](NodeId operand) { return flags[operand]; });
    };
    varies[id] = node.is<Input>() || any_operand(varies);
    is_inexact[id] = varies[id] && (is_coarse(node.type.dtype) || any_operand(is_inexact));
    const bool has_value = node.type.is_tensor() && (!is_control(node) || node.is<Result>());
    const bool is_result = std::ranges::any_of(
        users[id], [&](NodeId user) { return graph[user].sources != node.sources; });
    const bool is_rounded = is_inexact[id] && !is_float(node.type.dtype);
    const bool is_quantized = is_rounded && is_integer(node.type.dtype) &&
                              size_of(node.type.dtype) == 1 && !users[id].empty();
    if (!outputs.contains(id) &&
        (node.is<Input>() || !varies[id] || !has_value || !(is_result || is_quantized)))
      continue;
    checkpoints.push_back(
        {id, node.sources.empty() ? outputs.at(id) : node.sources.front(), is_rounded});
    if (is_rounded && has_value && is_static(node.type.shape)) is_inexact[id] = false;
  }
  return checkpoints;
}

Selection frontier(const Graph& graph, const std::vector<Checkpoint>& checkpoints, size_t last) {
  const std::map<NodeId, std::string> outputs = output_names(graph);
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  Selection selection;
  for (size_t i = 0; i <= last; ++i) {
    const NodeId id = checkpoints[i].id;
    const bool is_needed =
        outputs.contains(id) || std::ranges::max(users[id]) > checkpoints[last].id;
    if (is_needed || checkpoints[i].is_rounded) selection.push_back(i);
  }
  return selection;
}

std::string input_name(size_t checkpoint) {
  return fmt::format("ferrule.checkpoint.{}", checkpoint);
}

Graph expose(const Graph& graph, const std::vector<Checkpoint>& checkpoints,
             const Selection& outputs, const Selection& fed) {
  Graph result = graph.nested();
  std::vector<Value> computed(graph.size());
  for (const NodeId id : graph.inputs())
    computed[id] = result.add(graph[id].primitive, {}, graph[id].type);
  std::vector<Value> read = computed;
  for (const size_t i : fed)
    read[checkpoints[i].id] = result.add_input(input_name(i), graph[checkpoints[i].id].type);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is<Input>()) continue;
    result.set_sources(node.sources);
    computed[id] = result.add(node.primitive, select_items(read, node.operands), node.type);
    if (read[id] == Value()) read[id] = computed[id];
  }
  for (const size_t i : outputs) result.add_output(std::to_string(i), computed[checkpoints[i].id]);
  return result;
}

}  // namespace ferrule
