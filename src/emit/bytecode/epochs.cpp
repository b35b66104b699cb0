#include "emit/bytecode/epochs.hpp"

#include <algorithm>
#include <set>

#include "support/overloaded.hpp"
#include "support/scoped_map.hpp"

namespace ferrule::bytecode {
namespace {

/// A count that cannot reach this needs no check, since arithmetic on it cannot overflow.
constexpr int64_t kSafeCount = int64_t{1} << 58;

void for_each_size(const Sym& value, const std::function<void(const Sym&)>& visit) {
  any_leaf(value, [&](const Atom& leaf) {
    visit(Sym::size(leaf.name, leaf.number));
    return false;
  });
}

/// What the steps of a region can rely on.
struct Scope {
  ScopedMap<Sym, size_t, SymLess> epoch_of;  ///< For each size.
  ScopedSet<Sym, SymLess> limited;

  Scope nested() const { return {epoch_of.nested(), limited.nested()}; }
};

/// What the regions of one function share. The sets are by the numbers of the epochs.
struct Plan {
  Epochs epochs;
  std::map<size_t, std::set<Quantity>> outputs;
  std::map<size_t, std::set<Sym, SymLess>> imports;
};

class Planner {
 public:
  Planner(Plan& plan, const ScheduledGraph& scheduled, Scope scope)
      : plan_(plan),
        epochs_(plan.epochs),
        scheduled_(scheduled),
        graph_(*scheduled.graph),
        scope_(std::move(scope)) {}

  void run(bool is_outermost) {
    for (const NodeId id : graph_.inputs()) read_shape(id, is_outermost);
    if (is_outermost) check_reshaped_arguments();
    // Nodes that fusion has inlined have no step, but kernels still count their elements.
    const std::vector<bool> live = live_nodes(graph_);
    NodeId checked = 0;
    for (const ScheduledGraph::Step& step : scheduled_.steps) {
      for (; checked < step.node; ++checked) {
        if (live[checked]) limit(graph_[checked]);
      }
      if (step.call) limit(graph_[step.node]);
      ++position_;
      plan(step);
    }
    for (const auto& [epoch, position] : positions_)
      epochs_.at[{&scheduled_, position}] = &epochs_.all[epoch];
  }

 private:
  void plan(const ScheduledGraph::Step& step) {
    const Node& node = graph_[step.node];
    const std::string culprit = describe_sources(node.sources) + ": ";
    if (const auto* read = node.as<ReadSizes>()) {
      add_source(
          {step.node, graph_[node.operands[0]].type.shape, read->sizes, culprit + read->complaint});
    } else if (const auto* name = node.as<NameSize>()) {
      use(name->formula);
      scope_.epoch_of.set(name->size, current());
      if (name->formula.highest() > kMaxElements)
        add_rule(Epoch::Limit{name->formula, too_large(node)}, node);
      add_rule(*name, node);
    } else if (const auto* rule = node.as<Require>()) {
      for (const Sym& condition : rule->conditions) use(condition);
      add_rule(Require{rule->conditions, culprit + rule->complaint}, node);
    } else if (node.is<Result>()) {
      read_shape(step.node, false);
    } else {
      is_open_ = false;
      if (node.primitive == Primitive(List::First)) read_shape(step.node, false);
      request_for(step);
      for (const ScheduledGraph& region : step.regions)
        Planner(plan_, region, scope_.nested()).run(false);
    }
  }

  void check_reshaped_arguments() {
    for (const ScheduledGraph::Step& step : scheduled_.steps) {
      const Node& node = graph_[step.node];
      if (step.call || !node.is<View>() || !graph_[node.operands[0]].is<Input>()) continue;
      // The host's kernels take nothing that is on a GPU.
      if ((*scheduled_.devices)[step.node] != kDLCPU) continue;
      Epoch& epoch = epochs_.all[current()];
      epoch.checked.emplace_back(node.operands[0], graph_[node.operands[0]].type);
      epoch.is_idle = false;
    }
  }

  /// The latest epoch of this region. If there is none, one starts with the region.
  size_t current() {
    if (positions_.empty()) begin_epoch(0);
    return positions_.rbegin()->first;
  }

  void begin_epoch(size_t position) {
    positions_[epochs_.all.size()] = position;
    epochs_.all.emplace_back();
  }

  /// Sources share an epoch until a step comes between them that may depend on it.
  void add_source(Epoch::Source source) {
    if (!std::exchange(is_open_, true)) begin_epoch(position_);
    const size_t number = current();
    positions_[number] = position_;
    for (const Sym& element : source.elements) {
      const bool defines = is_size(element) && scope_.epoch_of.insert(element, number);
      if (!defines) use(element);
      if (!defines || graph_[source.node].is<ReadSizes>()) epochs_.all[number].is_idle = false;
    }
    epochs_.reader_of[{&scheduled_, source.node}] = &epochs_.all[number];
    epochs_.all[number].sources.push_back(std::move(source));
  }

  /// The shapes of a function's arguments are checked too, since any caller may have passed them.
  void read_shape(NodeId id, bool is_argument) {
    const Node& node = graph_[id];
    const Shape& shape = node.type.shape;
    const auto is_new = [&](const Sym& extent) {
      return is_size(extent) && !scope_.epoch_of.contains(extent);
    };
    if (!node.type.is_tensor() || is_static(shape)) return;
    if (!is_argument && std::ranges::none_of(shape, is_new)) return;
    const std::string subject = is_argument
                                    ? fmt::format("input '{}'", node.as<Input>()->name)
                                    : fmt::format("a value of {}", describe_sources(node.sources));
    add_source({id,
                {std::ssize(shape)},
                shape,
                fmt::format("{} does not have the shape {}", subject, to_string(shape))});
  }

  void add_rule(std::variant<NameSize, Require, Epoch::Limit> rule, const Node& node) {
    Epoch& epoch = epochs_.all[current()];
    epoch.is_idle = epoch.is_idle && std::holds_alternative<NameSize>(rule);
    epoch.rules.push_back(std::move(rule));
    if (epoch.source_nodes.empty()) epoch.source_nodes = node.sources;
  }

  static std::string too_large(const Node& node) {
    return fmt::format("{}: a tensor would be over the limit of {} elements",
                       describe_sources(node.sources), kMaxElements);
  }

  void limit(const Node& node) {
    // The inputs of regions, and what control nodes give, exist already.
    if (node.is<Input>() || (is_control(node) && !node.is<Allocate>())) return;
    for (const Sym& count : joined(node.type.shape, {product(node.type.shape)})) {
      if (count.highest() < kSafeCount || !scope_.limited.insert(count)) continue;
      use(count);
      add_rule(Epoch::Limit{count, too_large(node)}, node);
    }
  }

  void request_for(const ScheduledGraph::Step& step) {
    const Node& node = graph_[step.node];
    if (node.is<Allocate>()) {
      limit(node);
      request_tensor(node.type);
    }
    if (node.is<View>() && !step.call) {
      limit(node);
      request({node.type.shape});
    }
    if (!step.call || !step.call->kernel) return;
    for (const KernelCall::Input& input : step.call->inputs) {
      if (const auto* sizes = std::get_if<KernelCall::Sizes>(&input)) request_tensor(*sizes);
    }
    for (const NodeId output : step.call->outputs) {
      if (!graph_[output].is<Overwrite>()) request_tensor(graph_[output].type);
    }
  }

  void request_tensor(const TensorType& type) {
    request({type.shape});
    request(Quantity::bytes_of(type));
  }

  /// Makes a quantity an output of the first epoch that knows all of its sizes.
  void request(const Quantity& quantity) {
    if (is_static(quantity.shape)) return;
    size_t latest = 0;
    for (const Sym& extent : quantity.shape)
      for_each_size(extent,
                    [&](const Sym& size) { latest = std::max(latest, scope_.epoch_of.at(size)); });
    if (!plan_.outputs[latest].insert(quantity).second) return;
    Epoch& epoch = epochs_.all[latest];
    epoch.outputs.push_back(quantity);
    epoch.is_idle = false;
    for (const Sym& extent : quantity.shape) import(extent, latest);
  }

  void use(const Sym& value) { import(value, current()); }

  void import(const Sym& value, size_t number) {
    for_each_size(value, [&](const Sym& size) {
      if (scope_.epoch_of.at(size) == number || !plan_.imports[number].insert(size).second) return;
      epochs_.all[number].imports.push_back(size);
      request({{size}});
    });
  }

  Plan& plan_;
  Epochs& epochs_;
  const ScheduledGraph& scheduled_;
  const Graph& graph_;
  Scope scope_;
  std::map<size_t, size_t> positions_;  ///< Of this region's epochs, by their numbers.
  size_t position_ = 0;
  bool is_open_ = false;
};

}  // namespace

bool Quantity::operator<(const Quantity& other) const {
  if (element_bytes != other.element_bytes) return element_bytes < other.element_bytes;
  return std::ranges::lexicographical_compare(shape, other.shape, SymLess());
}

Epochs find_epochs(const ScheduledGraph& graph) {
  Plan plan;
  Planner(plan, graph, {}).run(true);
  return std::move(plan.epochs);
}

}  // namespace ferrule::bytecode
