#include "emit/bytecode/instructions.hpp"

#include <algorithm>
#include <map>

#include "emit/bytecode/epochs.hpp"
#include "emit/bytecode/lifetimes.hpp"
#include "support/overloaded.hpp"
#include "support/scoped_map.hpp"

namespace ferrule::bytecode {
namespace {

using formats::Assembler;
using Registers = std::vector<Register>;

constexpr int64_t kSizeBytes = sizeof(int64_t);

// The tags of a list's two constructors.
constexpr int32_t kPrependTag = 0;
constexpr int32_t kEmptyTag = 1;

/// Registers that are set once and never killed. A region has those of the regions around it.
struct Known {
  ScopedMap<int64_t, Register> integers;
  ScopedMap<int64_t, Register> constants;
  ScopedMap<Quantity, Register> quantities;

  Known nested() const { return {integers.nested(), constants.nested(), quantities.nested()}; }
};

/// What the regions of one function share.
struct Function {
  Module& module;
  Assembler& code;
  Epochs epochs;
};

class RegionWriter {
 public:
  RegionWriter(Function& function, const ScheduledGraph& scheduled, Known known)
      : function_(function),
        code_(function.code),
        scheduled_(scheduled),
        graph_(*scheduled.graph),
        devices_(*scheduled.devices),
        lifetimes_(scheduled),
        known_(std::move(known)) {}

  /// The first `owned` inputs are the region's to kill.
  Registers run(const Registers& inputs, size_t owned) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      registers_[graph_.inputs()[i]] = inputs[i];
      if (i < owned) holders_[inputs[i]] = 1;
    }
    for (const NodeId id : graph_.inputs()) capture_shape(id);
    write_epoch(0);
    for (size_t index = 0; index < scheduled_.steps.size(); ++index) {
      const ScheduledGraph::Step& step = scheduled_.steps[index];
      step.call ? write_call(*step.call) : write_node(step);
      capture_shape(step.node);
      for (const NodeId id : lifetimes_.dying_at(index)) release(id);
      write_epoch(index + 1);
    }
    Registers outputs;
    for (const Graph::Output& output : graph_.outputs()) outputs.push_back(value_of(output.node));
    return outputs;
  }

  /// Passes the outputs on, all at once, and lets go of them.
  void deliver(Registers outputs, const Registers& targets) {
    Registers dead;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Register output = outputs[i];
      if (std::ranges::count(targets, output) == 0) {
        if (holders_.erase(output) > 0) dead.push_back(output);
      } else if (output != targets[i]) {
        code_.move(output, outputs[i] = dead.emplace_back(code_.new_register()));
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] != targets[i]) code_.move(outputs[i], targets[i]);
    }
    for (const Register output : dead) code_.kill(output);
  }

 private:
  // Values.

  template <class Key>
  static Register once(ScopedMap<Key, Register>& known, const Key& key, const auto& load) {
    const Register* found = known.find(key);
    return found != nullptr ? *found : known.set(key, load());
  }

  Register integer(int64_t value) {
    return once(known_.integers, value, [&] { return code_.load_integer(value); });
  }

  int64_t device_number(DLDeviceType device) { return function_.module.add_device(device); }

  Register constant(const Array& value, DLDeviceType device) {
    const int64_t number = function_.module.add_constant(value, device);
    return once(known_.constants, number,
                [&] { return code_.load_constant(number, device_number(device)); });
  }

  Register quantity(const Quantity& wanted) {
    if (!is_static(wanted.shape)) return known_.quantities.at(wanted);
    if (wanted.element_bytes > 0) return integer(wanted.shape[0].value() * wanted.element_bytes);
    return constant(Array::of({wanted.length()}, extents_of(wanted.shape)), kDLCPU);
  }

  Register value_of(NodeId id) {
    const auto* weight = graph_[id].as<Constant>();
    return weight != nullptr ? constant(weight->value, devices_[id]) : registers_.at(id);
  }

  /// A register that an instruction has just set.
  void own(NodeId id, Register value) { holders_[registers_[id] = value] = 1; }

  /// A register that another node has already.
  void share(NodeId id, Register value) {
    registers_[id] = value;
    if (const auto found = holders_.find(value); found != holders_.end()) ++found->second;
  }

  void release(NodeId id) {
    const auto value = registers_.find(id);
    const auto held = value != registers_.end() ? holders_.find(value->second) : holders_.end();
    if (held == holders_.end() || --held->second > 0) return;
    code_.kill(held->first);
    holders_.erase(held);
  }

  Register allocate(const TensorType& type, DLDeviceType device) {
    const DLDataType dtype = to_dlpack(type.dtype);
    const Register offset = integer(0);
    const Register storage =
        code_.alloc_storage(quantity(Quantity::bytes_of(type)), dtype, device_number(device));
    const Register tensor =
        is_static(type.shape) ? code_.alloc_tensor(storage, offset, {dtype, extents_of(type.shape)})
                              : code_.alloc_tensor(storage, offset, quantity({type.shape}), dtype);
    code_.kill(storage);
    return tensor;
  }

  // Kernels.

  void invoke(int kernel, const Registers& inputs, const Registers& outputs,
              const std::vector<std::string>& sources) {
    function_.module.metadata.calls.push_back(
        {code_.position(), static_cast<size_t>(kernel), sources});
    code_.invoke_packed(kernel, inputs, outputs);
  }

  void write_copy(NodeId from, NodeId to) {
    const int64_t source = device_number(devices_[from]);
    own(to, code_.device_copy(value_of(from), source, device_number(devices_[to])));
  }

  void write_call(const KernelCall& call) {
    if (!call.kernel)
      return write_copy(std::get<NodeId>(call.inputs.front()), call.outputs.front());
    const DLDeviceType device = devices_[call.outputs.front()];
    Registers inputs;
    for (const KernelCall::Input& input : call.inputs) {
      inputs.push_back(match(
          input, [&](NodeId id) { return value_of(id); },
          [&](const KernelCall::PackedWeight& weight) { return constant(weight, device); },
          [&](const KernelCall::Sizes& sizes) { return allocate(sizes, device); }));
    }
    Registers outputs;
    for (const NodeId id : call.outputs) {
      const Node& node = graph_[id];
      if (node.is<Overwrite>()) {
        share(id, value_of(node.operands[0]));
      } else if (const std::optional<NodeId> overwritten = lifetimes_.overwritten_by(id)) {
        write_reshape(id, *overwritten);
      } else {
        own(id, allocate(node.type, device));
      }
      outputs.push_back(value_of(id));
    }
    invoke(*call.kernel, inputs, outputs, call.sources);
  }

  void write_reshape(NodeId id, NodeId source) {
    const Shape& shape = graph_[id].type.shape;
    if (shape == graph_[source].type.shape) return share(id, value_of(source));
    const Register extents = quantity({shape});
    own(id, code_.reshape(value_of(source), extents));
  }

  // Epochs.

  /// Keeps what the next epoch reads of a node, which may be dead by then.
  void capture_shape(NodeId id) {
    const auto reader = function_.epochs.reader_of.find({&scheduled_, id});
    if (reader == function_.epochs.reader_of.end() || reader->second->is_idle) return;
    if (graph_[id].is<ReadSizes>()) {
      const Register values = value_of(graph_[id].operands[0]);
      code_.move(values, captured_[id] = code_.new_register());
    } else {
      captured_[id] = code_.shape_of(value_of(id));
    }
  }

  void write_epoch(size_t position) {
    const auto found = function_.epochs.at.find({&scheduled_, position});
    if (found == function_.epochs.at.end() || found->second->is_idle) return;
    const Epoch& epoch = *found->second;
    Registers inputs;
    for (const Epoch::Source& source : epoch.sources) inputs.push_back(captured_.at(source.node));
    for (const Sym& size : epoch.imports) inputs.push_back(quantity({{size}}));
    for (const auto& [node, type] : epoch.checked) inputs.push_back(value_of(node));

    // The outputs are views into one storage.
    std::vector<int64_t> offsets{0};
    for (const Quantity& output : epoch.outputs)
      offsets.push_back(offsets.back() + output.length() * kSizeBytes);
    const DLDataType dtype = to_dlpack(DType::I64);
    Registers outputs;
    if (!epoch.outputs.empty()) {
      const Register storage = code_.alloc_storage(integer(offsets.back()), dtype);
      for (const Quantity& output : epoch.outputs) {
        const Register offset = integer(offsets[outputs.size()]);
        outputs.push_back(code_.alloc_tensor(storage, offset, {dtype, {output.length()}}));
        known_.quantities.set(output, outputs.back());
      }
    }
    invoke(function_.module.add_kernel(write_kernel(epoch)), inputs, outputs, epoch.source_nodes);
  }

  // Control.

  void write_node(const ScheduledGraph::Step& step) {
    const NodeId id = step.node;
    const Node& node = graph_[id];
    match(
        node.primitive, [&](const View&) { write_reshape(id, node.operands[0]); },
        [&](const Allocate&) { own(id, allocate(node.type, devices_[id])); },
        [&](const If&) { write_branch(step); }, [&](const Loop& loop) { write_loop(step, loop); },
        [&](const Result& result) { write_result(id, result); },
        [&](List action) { own(id, write_list(action, operands_of(node))); },
        [](const auto&) {});  // The others are an epoch's work.
  }

  Registers operands_of(const Node& node) {
    Registers operands;
    for (const NodeId operand : node.operands) operands.push_back(value_of(operand));
    return operands;
  }

  Register write_list(List action, const Registers& operands) {
    switch (action) {
      case List::Empty: return code_.alloc_adt(kEmptyTag, {});
      case List::Prepend: return code_.alloc_adt(kPrependTag, operands);
      case List::IsEmpty: return code_.get_tag(operands[0]);
      case List::First: return code_.get_field(operands[0], 0);
      case List::Rest: return code_.get_field(operands[0], 1);
    }
    bug("unknown step on a list");
  }

  void write_result(NodeId id, const Result& result) {
    const Register value = results_.at(graph_[id].operands[0]).at(result.position);
    own(id, code_.new_register());
    code_.move(value, registers_[id]);
    // The last Result of a node lets go of them all.
    if (--unread_results_.at(graph_[id].operands[0]) > 0) return;
    for (const Register dead : results_.at(graph_[id].operands[0])) code_.kill(dead);
  }

  Registers new_results(NodeId id, size_t count) {
    if (unread_results_.empty()) {
      for (const ScheduledGraph::Step& step : scheduled_.steps) {
        if (graph_[step.node].is<Result>()) ++unread_results_[graph_[step.node].operands[0]];
      }
    }
    Registers& results = results_[id];
    while (results.size() < count) results.push_back(code_.new_register());
    return results;
  }

  void write_branch(const ScheduledGraph::Step& step) {
    const Registers operands = operands_of(graph_[step.node]);
    size_t count = 0;
    for (const ScheduledGraph& region : step.regions)
      count = std::max(count, region.graph->outputs().size());
    const Registers results = new_results(step.node, count);
    const auto write_arm = [&](const ScheduledGraph& region) {
      RegionWriter arm(function_, region, known_.nested());
      const Registers outputs = arm.run({operands.begin() + 1, operands.end()}, 0);
      outputs.size() == count ? arm.deliver(outputs, results) : code_.fatal();
    };

    const Assembler::Label then = code_.new_label();
    const Assembler::Label otherwise = code_.new_label();
    const Assembler::Label end = code_.new_label();
    code_.branch(operands[0], integer(0), otherwise, then);
    code_.place(then);
    write_arm(step.regions[0]);
    code_.jump(end);
    code_.place(otherwise);
    write_arm(step.regions[1]);
    code_.place(end);
  }

  void write_loop(const ScheduledGraph::Step& step, const Loop& loop) {
    Registers operands = operands_of(graph_[step.node]);
    const Registers state = joined({code_.new_register()}, new_results(step.node, loop.carried));
    for (size_t i = 0; i < state.size(); ++i)
      code_.move(std::exchange(operands[i], state[i]), state[i]);

    const Register zero = integer(0);
    const Assembler::Label top = code_.new_label();
    const Assembler::Label end = code_.new_label();
    code_.branch(state[0], zero, end, top);
    code_.place(top);
    RegionWriter body(function_, step.regions[0], known_.nested());
    body.deliver(body.run({operands.begin() + 1, operands.end()}, loop.carried), state);
    code_.branch(state[0], zero, end, top);
    code_.place(end);
  }

  Function& function_;
  Assembler& code_;
  const ScheduledGraph& scheduled_;
  const Graph& graph_;
  const Devices& devices_;
  Lifetimes lifetimes_;
  Known known_;
  std::map<NodeId, Register> registers_;
  std::map<Register, int> holders_;  ///< How many live nodes have a register that is ours to kill.
  std::map<NodeId, Register> captured_;
  std::map<NodeId, Registers> results_;
  std::map<NodeId, int> unread_results_;
};

}  // namespace

Registers write_instructions(Module& module, Assembler& code, const ScheduledGraph& graph,
                             const Registers& inputs) {
  Function function{module, code, find_epochs(graph)};
  return RegionWriter(function, graph, {}).run(inputs, 0);
}

}  // namespace ferrule::bytecode
