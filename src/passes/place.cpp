// The second half of placement: rebuilds a graph on the sides that were chosen.
#include "passes/place.hpp"

#include "passes/choose_devices.hpp"

namespace ferrule {
namespace {

using Values = std::vector<Value>;

/// An input of the old graph on a device. A value that a region captures may be on both.
struct Parameter {
  size_t position = 0;
  DLDeviceType device = kDLCPU;
};

class Placer {
 public:
  /// `sides` gives each site's device.
  Placer(const Graph& graph, const Sites& sites, const std::vector<DLDeviceType>& sides)
      : graph_(graph),
        sites_(sites),
        sides_(sides),
        result_{graph.nested()},
        values_(graph.size()) {}

  PlacedGraph run(const std::vector<Parameter>& parameters) && {
    for (const auto& [position, device] : parameters) add(graph_.inputs()[position], device, {});
    const std::vector<bool> live = live_nodes(graph_);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live[id] || graph_[id].is<Input>() || sites_.is_repeatable[id]) continue;
      sites_.regions.contains(id) ? add_regions(id) : add_node(id);
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      const Graph::Output& output = graph_.outputs()[i];
      result_.graph.add_output(output.name, on(output.node, sides_[sites_.outputs[i]]));
    }
    return std::move(result_);
  }

 private:
  Value record(NodeId id, DLDeviceType device, Value value) {
    result_.devices.nodes.resize(result_.graph.size(), device);
    return values_[id][device] = value;
  }

  Value add(NodeId id, DLDeviceType device, const std::vector<Value>& operands,
            std::optional<Primitive> primitive = std::nullopt) {
    const Node& node = graph_[id];
    result_.graph.set_sources(node.sources);
    return record(id, device,
                  result_.graph.add(primitive.value_or(node.primitive), operands, node.type));
  }

  /// A node's value on a device. What is not there yet arrives just before its first reader.
  Value on(NodeId id, DLDeviceType device) {
    if (const auto found = values_[id].find(device); found != values_[id].end())
      return found->second;
    const Node& node = graph_[id];
    if (sites_.is_repeatable[id])
      return add(id, device,
                 node.is<View>() ? std::vector{on(node.operands[0], device)} : Values());
    FERRULE_ASSERT(node.type.container == Container::None);
    result_.graph.set_sources(node.sources);
    return record(id, device, add_copy(on(id, some_device(id))));
  }

  /// Where a node's value can be had with no copy.
  DLDeviceType some_device(NodeId id) const {
    return values_[id].empty() ? kDLCPU : values_[id].begin()->first;
  }

  void add_node(NodeId id) {
    const Node& node = graph_[id];
    const DLDeviceType device = sides_[sites_.homes[id]];
    const bool reads_elements = !node.is<Result>() && node.primitive != Primitive(List::IsEmpty);
    Values operands;
    for (const NodeId operand : node.operands)
      operands.push_back(on(operand, reads_elements ? device : some_device(operand)));
    add(id, device, operands);
  }

  /// The devices on which the regions of a node take one of their inputs.
  std::set<DLDeviceType> devices_of_input(NodeId id, size_t position) const {
    const Node& node = graph_[id];
    const std::vector<Subgraph> regions = regions_of(node);
    const bool is_carried = position < carried_by(node);
    std::set<DLDeviceType> devices;
    for (size_t i = 0; i < regions.size(); ++i) {
      const Sites& inside = sites_.regions.at(id)[i];
      const NodeId input = regions[i]->inputs()[position];
      if (is_carried) return {sides_[inside.homes[input]]};
      for (const Site reader : inside.readers[input]) devices.insert(sides_[reader]);
    }
    if (devices.empty()) return {some_device(node.operands[position + 1])};
    return devices;
  }

  void add_regions(NodeId id) {
    const Node& node = graph_[id];
    Values operands{on(node.operands[0], kDLCPU)};
    std::vector<Parameter> parameters;
    for (size_t position = 0; position + 1 < node.operands.size(); ++position) {
      for (const DLDeviceType device : devices_of_input(id, position)) {
        parameters.push_back({position, device});
        operands.push_back(on(node.operands[position + 1], device));
      }
    }
    std::vector<Graph> regions;
    std::vector<Devices> devices;
    for (const Subgraph& region : regions_of(node)) {
      PlacedGraph placed =
          Placer(*region, sites_.regions.at(id)[regions.size()], sides_).run(parameters);
      regions.push_back(std::move(placed.graph));
      devices.push_back(std::move(placed.devices));
    }
    const Value added = add(id, kDLCPU, operands, with_regions(node, std::move(regions)));
    result_.devices.regions[added.id()] = std::move(devices);
  }

  const Graph& graph_;
  const Sites& sites_;
  const std::vector<DLDeviceType>& sides_;
  PlacedGraph result_;
  std::vector<std::map<DLDeviceType, Value>> values_;  ///< By the old node.
};

}  // namespace

PlacedGraph place(const Graph& graph, const PlacementRules& rules) {
  const DeviceChoice choice = choose_devices(graph, rules);
  std::vector<DLDeviceType> sides;
  for (const bool is_on_gpu : choice.is_on_gpu) sides.push_back(is_on_gpu ? rules.gpu : kDLCPU);
  std::vector<Parameter> parameters;
  for (const NodeId id : graph.inputs())
    parameters.push_back({parameters.size(), sides[choice.sites.homes[id]]});
  return Placer(graph, choice.sites, sides).run(parameters);
}

}  // namespace ferrule
