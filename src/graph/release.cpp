#include "graph/release.hpp"

namespace ferrule {

void release_constants(Graph& graph, const std::function<bool(NodeId)>& is_spent) {
  Graph result = graph.nested();
  std::vector<Value> values;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    result.set_sources(node.sources);
    const bool is_released = node.is<Constant>() && is_spent(id);
    values.push_back(
        result.add(is_released ? Constant{Array(node.type.dtype, {0})} : node.primitive,
                   select_items(values, node.operands), node.type));
  }
  for (const Graph::Output& output : graph.outputs())
    result.add_output(output.name, values[output.node]);
  graph = std::move(result);
}

}  // namespace ferrule
