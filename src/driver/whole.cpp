#include "driver/whole.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "loops/lower.hpp"
#include "schedule/cpu/schedule.hpp"
#include "schedule/gpu/schedule.hpp"

namespace ferrule {
namespace {

using Scope = loops::Buffer::Scope;

Value copy_of(Value x) { return x.graph().add(Map{Expr::operand(0, x.dtype())}, {x}, x.type()); }

/// The same graph, in which each output is a node of its own that a kernel computes.
Graph with_distinct_outputs(const Graph& source) {
  Graph graph = source.nested();
  for (NodeId id = 0; id < source.size(); ++id) {
    const Node& node = source[id];
    std::vector<Value> operands;
    operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) operands.emplace_back(graph, operand);
    graph.set_sources(node.sources);
    graph.add(node.primitive, operands, node.type);
  }
  std::set<NodeId> taken;
  for (const Graph::Output& output : source.outputs()) {
    const Value value(graph, storage_of(graph, output.node));
    const bool is_computed = !value.node().is<Input>() && !value.node().is<Constant>();
    graph.set_sources(value.node().sources);
    graph.add_output(output.name,
                     is_computed && taken.insert(value.id()).second ? value : copy_of(value));
  }
  return graph;
}

/// One kernel of the function.
struct Part {
  std::vector<NodeId> nodes;  ///< That its first buffers hold, as `storage_of` names them.
  Schedule schedule;
  std::set<NodeId> reads;
  std::set<size_t> after;  ///< The parts that must run before it.
};

class WholeScheduler {
 public:
  WholeScheduler(const Graph& source, const Target& target,
                 const std::map<std::string, int64_t>& attrs, Dump& dump)
      : source_(source),
        graph_(with_distinct_outputs(source)),
        target_(target),
        attrs_(attrs),
        dump_(dump) {}

  WholeFunction run(const std::vector<int>& assigned) {
    if (target_.gpu) result_.function.device = target_.gpu->type;
    const Fusion fusion = fuse(graph_);
    dump_.step("fused", [&] { return to_string(graph_, fusion); });
    std::vector<LoweredGroup> groups;
    for (const std::vector<NodeId>& outputs : fusion.groups) {
      if (!is_reshape(graph_, outputs.front())) groups.push_back(lower(graph_, fusion, outputs));
    }

    const size_t results = graph_.outputs().size() - assigned.size();
    for (const NodeId id : graph_.inputs()) add_argument("input", id, graph_[id].type);
    for (size_t i = 0; i < results; ++i)
      add_argument("output", graph_.outputs()[i].node, source_[source_.outputs()[i].node].type);
    for (size_t i = 0; i < assigned.size(); ++i)
      updates_[graph_.outputs()[results + i].node] = graph_.inputs().at(assigned[i]);
    const std::set<NodeId> warm = warm_nodes(groups);
    for (const LoweredGroup& group : groups) add_part(group, warm);
    std::vector<std::pair<NodeId, NodeId>> deferred;
    for (const auto& [value, input] : updates_) {
      if (!write_in_place(value, input)) deferred.emplace_back(value, input);
    }

    std::vector<bool> is_done(parts_.size());
    for (size_t part = 0; part < parts_.size(); ++part) emit_after_others(part, is_done);
    for (const auto& [value, input] : deferred) emit_copy(value, input);
    return std::move(result_);
  }

 private:
  Schedule schedule_for_target(const Kernel& kernel, const Setting& setting) const {
    return target_.gpu ? gpu::schedule(kernel, *target_.gpu, setting.choose)
                       : cpu::schedule(kernel, target_, setting);
  }

  Schedule schedule(const Kernel& kernel, std::set<int> warm_outputs) {
    const std::string name = fmt::format("kernel{}", kernels_++);
    dump_.kernel(name, "stages", [&] { return to_string(kernel); });
    const auto choose = [&](Choice choice) {
      choice.name = name + "." + choice.name;
      if (const auto given = attrs_.find(choice.name); given != attrs_.end()) {
        if (given->second < choice.least || given->second > choice.most) {
          fail("the attribute '{}' is {}, but must be from {} to {}", choice.name, given->second,
               choice.least, choice.most);
        }
        choice.value = given->second;
      }
      if (std::ranges::count(result_.choices, choice.name, &Choice::name) == 0)
        result_.choices.push_back(choice);
      return choice.value;
    };
    return schedule_for_target(kernel, {choose, argument_bytes_, std::move(warm_outputs)});
  }

  /// What one kernel hands to another, and what replaces an input that has just been read.
  std::set<NodeId> warm_nodes(const std::vector<LoweredGroup>& groups) const {
    std::set<NodeId> warm;
    for (const auto& [value, input] : updates_) warm.insert(value);
    for (const LoweredGroup& group : groups) {
      for (size_t buffer = 0; buffer < group.nodes.size(); ++buffer) {
        if (group.kernel.buffers[buffer].role == Buffer::Role::Input)
          warm.insert(storage_of(graph_, group.nodes[buffer]));
      }
    }
    return warm;
  }

  /// The outputs that are to replace an input, but would do so while the kernel still needs it.
  std::set<int> early_updates(const std::vector<NodeId>& nodes, const Kernel& kernel,
                              const Setting& setting) const {
    std::set<int> early;
    std::optional<Schedule> trial;
    for (int output = 0; output < nodes.size(); ++output) {
      const auto update = updates_.find(nodes[output]);
      if (update == updates_.end() || kernel.buffers[output].role != Buffer::Role::Output) continue;
      for (int input = 0; input < nodes.size(); ++input) {
        if (storage_of(graph_, nodes[input]) != update->second) continue;
        if (!trial) trial = schedule_for_target(kernel, setting);
        if (!trial->in_place.contains({input, output})) early.insert(output);
      }
    }
    return early;
  }

  /// The group's kernel, in an order that lets more of its updates be made in place if there is
  /// one.
  Kernel ordered_for_updates(const LoweredGroup& group, const Setting& setting) const {
    const std::set<int> early = early_updates(group.nodes, group.kernel, setting);
    if (early.empty()) return group.kernel;
    const Kernel reordered = postponing(group.kernel, early);
    return early_updates(group.nodes, reordered, setting).size() < early.size() ? reordered
                                                                                : group.kernel;
  }

  void add_part(const LoweredGroup& group, const std::set<NodeId>& warm) {
    std::set<int> warm_outputs;
    for (int buffer = 0; buffer < group.nodes.size(); ++buffer) {
      if (warm.contains(group.nodes[buffer])) warm_outputs.insert(buffer);
    }
    const Kernel kernel = ordered_for_updates(group, {{}, argument_bytes_, warm_outputs});
    Part part{group.nodes, schedule(kernel, std::move(warm_outputs))};
    for (size_t buffer = 0; buffer < part.nodes.size(); ++buffer) {
      const Buffer::Role role = group.kernel.buffers[buffer].role;
      NodeId& id = part.nodes[buffer];
      if (role == Buffer::Role::Local) continue;
      id = storage_of(graph_, id);
      if (role != Buffer::Role::Output) part.reads.insert(id);
      if (role == Buffer::Role::Output) writer_of_[id] = parts_.size();
      if (role == Buffer::Role::Input && writer_of_.contains(id)) part.after.insert(writer_of_[id]);
    }
    parts_.push_back(std::move(part));
  }

  int add_buffer(loops::Buffer buffer) {
    std::vector<loops::Buffer>& buffers = result_.function.buffers;
    buffer.name += std::to_string(buffers.size());
    buffers.push_back(std::move(buffer));
    return static_cast<int>(buffers.size()) - 1;
  }

  void add_argument(std::string name, NodeId id, const TensorType& type) {
    argument_bytes_ += product(type.shape).value() * size_of(type.dtype);
    result_.function.arguments.push_back(buffer_of_[id] =
                                             add_buffer({std::move(name), type, Scope::Argument}));
  }

  int add_constant(const Array& value) {
    return add_buffer(
        {"constant", {value.dtype(), shape_of(value.shape())}, Scope::Constant, value});
  }

  int buffer_of(NodeId id) {
    if (const auto found = buffer_of_.find(id); found != buffer_of_.end()) return found->second;
    const auto* constant = graph_[id].as<Constant>();
    return buffer_of_[id] = constant != nullptr
                                ? add_constant(constant->value)
                                : add_buffer({"temporary", graph_[id].type, Scope::Call});
  }

  bool must_follow(size_t part, size_t other) const {
    std::set<size_t> seen;
    for (std::vector<size_t> pending{part}; !pending.empty();) {
      const size_t next = pending.back();
      pending.pop_back();
      for (const size_t earlier : parts_[next].after) {
        if (seen.insert(earlier).second) pending.push_back(earlier);
      }
    }
    return seen.contains(other);
  }

  /// Has a value computed straight into an input, if all that read the input can do so first.
  bool write_in_place(NodeId value, NodeId input) {
    const size_t writer = writer_of_.at(value);
    Part& part = parts_[writer];
    const auto output = static_cast<int>(std::ranges::find(part.nodes, value) - part.nodes.begin());
    for (int buffer = 0; buffer < part.nodes.size(); ++buffer) {
      if (part.nodes[buffer] == input && !part.schedule.in_place.contains({buffer, output}))
        return false;
    }
    std::set<size_t> readers;
    for (size_t other = 0; other < parts_.size(); ++other) {
      if (other == writer || !parts_[other].reads.contains(input)) continue;
      if (must_follow(other, writer)) return false;
      readers.insert(other);
    }
    part.after.merge(readers);
    buffer_of_[value] = buffer_of_.at(input);
    return true;
  }

  void emit_after_others(size_t first, std::vector<bool>& is_done) {
    for (std::vector<size_t> pending{first}; !pending.empty();) {
      const size_t part = pending.back();
      const std::set<size_t>& after = parts_[part].after;
      const auto waiting =
          std::ranges::find_if(after, [&](size_t other) { return !is_done[other]; });
      if (waiting != after.end()) {
        pending.push_back(*waiting);
        continue;
      }
      pending.pop_back();
      if (!is_done[part]) emit(parts_[part].nodes, std::move(parts_[part].schedule));
      is_done[part] = true;
    }
  }

  void emit(const std::vector<NodeId>& nodes, Schedule schedule) {
    std::vector<int> buffers;
    for (loops::Buffer& buffer : schedule.function.buffers) {
      const auto number = static_cast<int>(buffers.size());
      const auto packed = std::ranges::find(schedule.packed_weights, number, &PackedWeight::buffer);
      if (packed != schedule.packed_weights.end() && buffer.scope == Scope::Argument) {
        const Array& source = graph_[nodes[packed->source]].as<Constant>()->value;
        buffers.push_back(add_constant(pack(source, packed->steps)));
      } else if (buffer.scope == Scope::Argument) {
        buffers.push_back(buffer_of(nodes[number]));
      } else {
        buffer.name = "local";
        buffers.push_back(buffer.scope == Scope::Unused ? -1 : add_buffer(std::move(buffer)));
      }
    }
    append_renumbered(result_.function.body, std::move(schedule.function.body), buffers,
                      registers_);
  }

  void emit_copy(NodeId from, NodeId to) {
    emit({from, to}, schedule(copy_kernel(graph_[to].type), {}));
  }

  const Graph& source_;
  Graph graph_;
  const Target& target_;
  const std::map<std::string, int64_t>& attrs_;
  Dump& dump_;
  std::vector<Part> parts_;
  std::map<NodeId, NodeId> updates_;  ///< Values, and the inputs that they replace.
  std::map<NodeId, size_t> writer_of_;
  std::map<NodeId, int> buffer_of_;
  int64_t argument_bytes_ = 0;
  int kernels_ = 0;
  int registers_ = 0;
  WholeFunction result_;
};

}  // namespace

WholeFunction schedule_whole(const Graph& graph, const std::vector<int>& assigned,
                             const Target& target, const std::map<std::string, int64_t>& attrs,
                             Dump& dump) {
  WholeFunction whole = WholeScheduler(graph, target, attrs, dump).run(assigned);
  std::set<std::string> names;
  const auto add_names = [&](const WholeFunction& function) {
    for (const Choice& choice : function.choices) names.insert(choice.name);
  };
  const auto is_known = [&](const auto& attr) { return names.contains(attr.first); };
  add_names(whole);
  if (std::ranges::all_of(attrs, is_known)) return whole;

  // One choice can make another moot, which is no mistake of the user's.
  Dump no_dump({});
  add_names(WholeScheduler(graph, target, {}, no_dump).run(assigned));
  if (const auto unknown = std::ranges::find_if_not(attrs, is_known); unknown != attrs.end()) {
    fail("the kernel has no attribute '{}'; it has {}", unknown->first,
         names.empty() ? "none" : fmt::format("'{}'", fmt::join(names, "', '")));
  }
  return whole;
}

}  // namespace ferrule
