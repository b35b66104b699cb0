#include "driver/placement.hpp"

#include <algorithm>

namespace ferrule {
namespace {

DLDeviceType gpu_of(const Target& target) { return target.gpu ? target.gpu->type : kDLCPU; }

}  // namespace

PlacementRules rules_for_model(const Graph& graph, std::span<const Cache> caches,
                               const Target& target, const CompileOptions& options) {
  PlacementRules rules{gpu_of(target), Overrides(options.placement, target, graph)};
  const std::vector<Graph::Output>& outputs = graph.outputs();
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    const auto pair = options.state.find(graph[graph.inputs()[input]].as<Input>()->name);
    if (pair == options.state.end()) continue;
    rules.state[input] =
        std::ranges::find(outputs, pair->second, &Graph::Output::name) - outputs.begin();
  }
  // The buffers follow the model's inputs, and their lengths, which the runtime reads, its outputs.
  for (size_t i = 0; i < caches.size(); ++i)
    rules.state[graph.inputs().size() + i] = caches[i].output;
  if (!caches.empty()) rules.host_outputs.insert(outputs.size());
  return rules;
}

PlacementRules rules_for_segment(const Graph& graph, const Target& target) {
  PlacementRules rules{gpu_of(target)};
  for (size_t i = 0; i < graph.inputs().size(); ++i) rules.host_inputs.insert(i);
  for (size_t i = 0; i < graph.outputs().size(); ++i) rules.host_outputs.insert(i);
  return rules;
}

PlacedGraph place_graph(Graph graph, const PlacementRules& rules, Dump& dump) {
  if (rules.gpu == kDLCPU) return {std::move(graph)};
  PlacedGraph placed = place(graph, rules);
  dump.step("placed", [&] { return to_string(placed.graph, placed.devices); });
  return placed;
}

}  // namespace ferrule
