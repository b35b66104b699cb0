#include "graph/graph.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "graph/sizes.hpp"
#include "support/overloaded.hpp"

namespace ferrule {

Access Access::bounded(Indices indices, const Shape& shape) {
  FERRULE_ASSERT(indices.size() == shape.size());
  std::vector<Sym> guards;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    guards.push_back(indices[axis]);
    guards.push_back(shape[axis] - 1 - indices[axis]);
  }
  return {std::move(indices), open_conditions(guards)};
}

Access Access::substituted(const Substitution& replacement) const {
  return {substitute(indices, replacement), open_conditions(substitute(guards, replacement))};
}

bool Access::depends_on(const Sym& axis) const {
  const auto uses_axis = [&](const Sym& value) { return ferrule::depends_on(value, axis); };
  return std::ranges::any_of(indices, uses_axis) || std::ranges::any_of(guards, uses_axis);
}

Graph::Graph() : size_facts_(std::make_shared<SizeFacts>()) {}

Graph Graph::nested() const {
  Graph region;
  region.sources_ = sources_;
  region.size_facts_->count = size_facts_->count;
  region.size_facts_->outer = size_facts_;
  return region;
}

Value Graph::add(Primitive primitive, const std::vector<Value>& operands, TensorType type) {
  Extents least;
  for (const Sym& extent : type.shape)
    least.push_back(extent.is_constant() && type.is_tensor() ? extent.value() : 1);
  element_count(least);

  Node node{std::move(primitive), {}, std::move(type), sources_};
  for (const Value operand : operands) {
    FERRULE_ASSERT(&operand.graph() == this);
    node.operands.push_back(operand.id());
  }
  if (node.is<Input>()) inputs_.push_back(size());
  nodes_.push_back(std::move(node));
  return {*this, size() - 1};
}

Value Graph::add_input(std::string name, TensorType type) {
  return add(Input{std::move(name)}, {}, std::move(type));
}

void Graph::add_output(std::string name, Value value) {
  FERRULE_ASSERT(&value.graph() == this);
  outputs_.push_back({std::move(name), value.id()});
}

bool is_control(const Node& node) {
  return node.is<Allocate>() || node.is<ReadSizes>() || node.is<NameSize>() || node.is<Require>() ||
         node.is<If>() || node.is<Loop>() || node.is<Result>() || node.is<List>();
}

bool is_sequential(const Node& node) {
  return node.is<Scan>() || node.is<Scatter>() || node.is<Sort>();
}

bool is_external(const Node& node) { return node.is<Extern>() || node.is<Yield>(); }

bool is_generator(const Node& node) { return node.is<Map>() && node.operands.empty(); }

const Scalar* literal_of(const Node& node) {
  const auto* map = node.as<Map>();
  return map != nullptr ? map->body.as<Scalar>() : nullptr;
}

Shape domain_of(const Node& node) {
  if (const auto* reduce = node.as<Reduce>()) return joined(node.type.shape, reduce->extents);
  if (const auto* contract = node.as<Contract>()) return joined(node.type.shape, contract->extents);
  return node.type.shape;
}

bool has_effect(const Node& node) {
  const bool may_define_sizes = node.is<Result>() || node.primitive == Primitive(List::First);
  const auto may_stop = [](const Subgraph& region) {
    for (NodeId id = 0; id < region->size(); ++id) {
      if (has_effect((*region)[id])) return true;
    }
    return false;
  };
  return node.is<Require>() || node.is<ReadSizes>() || node.is<NameSize>() ||
         (may_define_sizes && node.type.is_tensor() && !is_static(node.type.shape)) ||
         std::ranges::any_of(regions_of(node), may_stop);
}

std::vector<Subgraph> regions_of(const Node& node) {
  if (const auto* branch = node.as<If>()) return {branch->then, branch->otherwise};
  if (const auto* loop = node.as<Loop>()) return {loop->body};
  return {};
}

size_t carried_by(const Node& node) { return node.is<Loop>() ? node.as<Loop>()->carried : 0; }

Primitive with_regions(const Node& node, std::vector<Graph> regions) {
  const auto share = [](Graph& region) { return std::make_shared<const Graph>(std::move(region)); };
  if (const auto* loop = node.as<Loop>()) return Loop{share(regions[0]), loop->carried};
  return If{share(regions[0]), share(regions[1])};
}

std::vector<Value> add_extern(Graph& graph, Extern call, const std::vector<Value>& operands,
                              const std::vector<TensorType>& outputs) {
  const Value node = graph.add(std::move(call), operands, {});
  std::vector<Value> yields;
  for (int i = 0; i < outputs.size(); ++i)
    yields.push_back(graph.add(Yield{i}, {node}, outputs[i]));
  return yields;
}

Node substitute(Node node, const Substitution& replacement) {
  const auto in_list = [&](std::vector<Sym>& values) { values = substitute(values, replacement); };
  const auto in_access = [&](Access& access) { access = access.substituted(replacement); };
  const auto in_indices = [&](std::vector<std::optional<Sym>>& indices) {
    for (std::optional<Sym>& index : indices) {
      if (index) index = substitute(*index, replacement);
    }
  };
  in_list(node.type.shape);
  match(
      node.primitive, [&](Map& map) { map.body = substitute(map.body, replacement); },
      [&](View& view) { in_access(view.access); },
      [&](Reduce& reduce) {
        in_list(reduce.extents);
        in_access(reduce.access);
      },
      [&](Contract& contract) {
        in_list(contract.extents);
        in_access(contract.left);
        in_access(contract.right);
      },
      [&](Gather& gather) { in_indices(gather.indices); },
      [&](Scatter& scatter) { in_indices(scatter.indices); },
      [&](Overwrite& overwrite) { in_list(overwrite.position); },
      [&](NameSize& name) { name.formula = substitute(name.formula, replacement); },
      [&](Require& require) { in_list(require.conditions); }, [](auto&) {});
  return node;
}

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> live(graph.size());
  for (const Graph::Output& output : graph.outputs()) live[output.node] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    live[id] = live[id] || has_effect(graph[id]);
    if (!live[id]) continue;
    for (const NodeId operand : graph[id].operands) live[operand] = true;
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].is<Yield>()) live[id] = live[graph[id].operands[0]];
  }
  return live;
}

std::vector<std::vector<NodeId>> users_of(const Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  std::vector<std::vector<NodeId>> users(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    for (const NodeId operand : graph[id].operands) {
      if (users[operand].empty() || users[operand].back() != id) users[operand].push_back(id);
    }
  }
  return users;
}

bool is_reshape(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto* view = node.as<View>();
  if (view == nullptr || !view->access.guards.empty()) return false;
  const Shape& from = graph[node.operands[0]].type.shape;
  const Shape& to = node.type.shape;
  return product(from) == product(to) &&
         flatten(view->access.indices, from) == flatten(axes_of(to), to);
}

std::string describe_sources(const std::vector<std::string>& sources) {
  if (sources.empty()) return "a node";
  return fmt::format("node{} '{}'", sources.size() == 1 ? "" : "s", fmt::join(sources, "', '"));
}

}  // namespace ferrule
