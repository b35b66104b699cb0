// What crosses the border of a region, and what need not.
#include <algorithm>

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace ferrule {
namespace {

/// How many of a region's inputs change from turn to turn. The others are captured.
size_t carried_by(const Node& node) { return node.is<Loop>() ? node.as<Loop>()->carried : 0; }

/// Whether a region can make the value for itself, at no cost.
bool is_free_to_repeat(Value x) {
  if (x.node().is<View>()) return is_free_to_repeat(x.operand(0));
  return x.node().is<Constant>() || (x.node().is<Map>() && x.node().operands.empty());
}

Value repeat(Graph& region, Value x) {
  std::vector<Value> operands;
  if (x.node().is<View>()) operands.push_back(repeat(region, x.operand(0)));
  return region.add(x.node().primitive, operands, x.type());
}

}  // namespace

Graph optimize_regions(const Graph& graph, const std::function<Graph(Graph)>& optimize_one) {
  return rewrite(graph, [&](const Rewrite& step) {
    if (regions_of(step.node).empty()) return step.keep();
    const std::span<const Value> arguments = std::span(step.operands).subspan(1);
    const size_t carried = carried_by(step.node);

    std::vector<Graph> regions;
    std::vector<bool> is_needed(arguments.size());
    for (const Subgraph& region : regions_of(step.node)) {
      Graph inside = rewrite_inputs(*region, [&](const Rewrite& input, size_t i) {
        const Value kept = input.keep();
        return i >= carried && is_free_to_repeat(arguments[i]) ? repeat(input.graph, arguments[i])
                                                               : kept;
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
