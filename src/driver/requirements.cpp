#include "driver/requirements.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace ferrule {
namespace {

std::optional<NodeId> find_live(const Graph& graph, const std::function<bool(const Node&)>& test) {
  const std::vector<bool> live = live_nodes(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (live[id] && test(graph[id])) return id;
  }
  return std::nullopt;
}

void require_static_inputs(const Graph& graph) {
  std::vector<std::string> complaints;
  for (const NodeId id : graph.inputs()) {
    const TensorType& type = graph[id].type;
    const std::string& name = graph[id].as<Input>()->name;
    if (!type.is_tensor())
      fail("input '{}' is not a plain tensor, so it needs the virtual machine", name);
    if (is_static(type.shape)) continue;
    std::vector<std::string> hint;
    for (const Sym& extent : type.shape)
      hint.push_back(extent.is_constant() ? to_string(extent) : fmt::format("<{}>", extent));
    complaints.push_back(
        fmt::format("input '{}' has the shape {}, with a free dimension; fix it with --shape {}={}",
                    name, to_string(type.shape), name, fmt::join(hint, ",")));
  }
  if (!complaints.empty()) fail("{} (in Python, with shapes=)", fmt::join(complaints, "\n"));
}

}  // namespace

bool may_be_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Sym& x, const Sym& y) {
    return !x.is_constant() || !y.is_constant() || x == y;
  });
}

bool is_static(const Graph& graph) {
  const auto is_fixed = [&](NodeId id) {
    return graph[id].type.is_tensor() && is_static(graph[id].type.shape);
  };
  return std::ranges::all_of(graph.inputs(), is_fixed) && !find_live(graph, is_control);
}

void require_static(const Graph& graph, std::string_view advice, std::string_view runner) {
  const auto refuse_any = [&](std::string_view reason,
                              const std::function<bool(const Node&)>& test) {
    if (const std::optional<NodeId> id = find_live(graph, test)) {
      fail("{}: {} cannot run {}; {}", describe_sources(graph[*id].sources), runner, reason,
           advice);
    }
  };
  refuse_any("control flow", [](const Node& node) { return !regions_of(node).empty(); });
  require_static_inputs(graph);
  refuse_any("sequences or optionals", [](const Node& node) { return node.is<List>(); });
  refuse_any("a node whose sizes depend on values", is_control);
}

void check_state(const Graph& graph, const std::map<std::string, std::string>& state) {
  std::set<std::string> used;
  for (const auto& pair : state) {
    const auto& [input_name, output_name] = pair;
    const auto input = std::ranges::find(graph.inputs(), input_name,
                                         [&](NodeId id) { return graph[id].as<Input>()->name; });
    const auto output = std::ranges::find(graph.outputs(), output_name, &Graph::Output::name);
    if (input == graph.inputs().end())
      fail("the state names the input '{}', which the model lacks", input_name);
    if (output == graph.outputs().end())
      fail("the state names the output '{}', which the model lacks", output_name);
    if (!used.insert(output_name).second)
      fail("the state names the output '{}' twice", output_name);
    const TensorType& kept = graph[*input].type;
    const TensorType& next = graph[output->node].type;
    if (!kept.is_tensor() || next.container != Container::None)
      fail("the state '{}' and its output '{}' must be plain tensors", input_name, output_name);
    if (kept.dtype != next.dtype || (next.has_rank && !may_be_equal(kept.shape, next.shape))) {
      fail("the state '{}' is {} {}, so it cannot take the output '{}', which is {} {}", input_name,
           kept.dtype, to_string(kept.shape), output_name, next.dtype, to_string(next.shape));
    }
  }
}

}  // namespace ferrule
