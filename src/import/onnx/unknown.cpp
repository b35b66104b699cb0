#include "import/onnx/unknown.hpp"

namespace ferrule::onnx {

std::set<std::string> inputs_behind(Value x, const Regions& regions) {
  Graph& graph = x.graph();
  const auto region = regions.find(&graph);
  std::set<std::string> names;
  std::vector<bool> reached(graph.size());
  reached[x.id()] = true;
  for (NodeId id = x.id() + 1; id-- > 0;) {
    if (!reached[id]) continue;
    for (const NodeId operand : graph[id].operands) reached[operand] = true;
    const auto* input = graph[id].as<Input>();
    if (input == nullptr) continue;
    if (region == regions.end()) {
      names.insert(input->name);
    } else if (const std::optional<Value> source = region->second->source_of(id)) {
      names.merge(inputs_behind(*source, regions));
    }
  }
  return names;
}

}  // namespace ferrule::onnx
