// What crosses the border of a region, and what need not.
#include <map>

#include "passes/decoded_weights.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace ferrule {
namespace {

/// Whether a region can make the value for itself, at no cost.
bool is_free_to_repeat(Value x) {
  if (x.node().is<View>()) return is_free_to_repeat(x.operand(0));
  return x.node().is<Constant>() || is_generator(x.node());
}

Value repeat(Graph& region, Value x, std::map<NodeId, Value>& repeated) {
  if (const auto found = repeated.find(x.id()); found != repeated.end()) return found->second;
  std::vector<Value> operands;
  for (const NodeId operand : x.node().operands)
    operands.push_back(repeat(region, {x.graph(), operand}, repeated));
  return repeated[x.id()] = region.add(x.node().primitive, operands, x.type());
}

}  // namespace

Graph optimize_regions(const Graph& graph, const std::function<Graph(Graph)>& optimize_one) {
  const std::vector<bool> decoded = find_decoded_weights(graph);
  return rewrite(graph, [&](const Rewrite& step) {
    if (regions_of(step.node).empty()) return step.keep();
    const std::span<const Value> arguments = std::span(step.operands).subspan(1);
    const size_t carried = carried_by(step.node);

    std::vector<Graph> regions;
    std::vector<bool> is_needed(arguments.size());
    for (const Subgraph& region : regions_of(step.node)) {
      std::map<NodeId, Value> repeated;
      Graph inside = rewrite_inputs(*region, [&](const Rewrite& input, size_t i) {
        const Value kept = input.keep();
        const bool moves_in = is_free_to_repeat(arguments[i]) || decoded[step.node.operands[i + 1]];
        return i >= carried && moves_in ? repeat(input.graph, arguments[i], repeated) : kept;
      });
      const Graph& optimized = regions.emplace_back(optimize_one(std::move(inside)));
      const std::vector<bool> live = live_nodes(optimized);
      for (size_t i = 0; i < arguments.size(); ++i)
        is_needed[i] = is_needed[i] || i < carried || live[optimized.inputs()[i]];
    }

    std::vector<Value> operands{step.operands.front()};
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (is_needed[i]) operands.push_back(arguments[i]);
    }
    for (Graph& region : regions)
      region = rewrite_inputs(region, [&](const Rewrite& input, size_t i) {
        return is_needed[i] ? input.keep() : Value();
      });
    return step.graph.add(with_regions(step.node, std::move(regions)), operands, step.node.type);
  });
}

}  // namespace ferrule
