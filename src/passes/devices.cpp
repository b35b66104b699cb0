#include "passes/devices.hpp"

#include <fmt/format.h>

#include "graph/print.hpp"

namespace ferrule {
namespace {

const std::shared_ptr<const ExternalFunction>& copy_function() {
  static const auto function = std::make_shared<const ExternalFunction>(ExternalFunction{"__copy"});
  return function;
}

std::string print_node(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.is<Yield>() && is_copy(graph[node.operands[0]])) {
    return fmt::format("%{}: {} = copy %{}", id, to_string(node.type),
                       graph[node.operands[0]].operands[0]);
  }
  if (regions_of(node).empty()) return to_string(graph, id);
  const auto* loop = node.as<Loop>();
  return fmt::format("%{}: {} %{}{}", id, loop != nullptr ? "loop" : "if",
                     fmt::join(node.operands, ", %"),
                     loop != nullptr ? fmt::format(" carrying {}", loop->carried) : "");
}

std::string print_graph(const Graph& graph, const Devices& devices, const std::string& indent) {
  std::string text;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (is_copy(graph[id])) continue;
    text += fmt::format("{} {}{}", devices[id] == kDLCPU ? "cpu" : "gpu", indent,
                        print_node(graph, id));
    const std::vector<Subgraph> regions = regions_of(graph[id]);
    for (size_t i = 0; i < regions.size(); ++i) {
      text +=
          fmt::format(" {}{{\n{}    {}}}", i > 0 ? "else " : "",
                      print_graph(*regions[i], devices.of_region(id, i), indent + "  "), indent);
    }
    for (const std::string& source : graph[id].sources) text += fmt::format("  # {:?}", source);
    text += '\n';
  }
  for (const Graph::Output& output : graph.outputs())
    text += fmt::format("    {}output {:?} = %{}\n", indent, output.name, output.node);
  return text;
}

}  // namespace

Value add_copy(Value x) {
  return add_extern(x.graph(), {copy_function()}, {x}, {x.type()}).front();
}

bool is_copy(const Node& node) {
  return node.is<Extern>() && node.as<Extern>()->function == copy_function();
}

std::string to_string(const Graph& graph, const Devices& devices) {
  return print_graph(graph, devices, "");
}

}  // namespace ferrule
