// From a program's statements to bytecode.
#include <algorithm>

#include "driver/calls.hpp"
#include "driver/levels.hpp"
#include "driver/pipeline.hpp"
#include "driver/placement.hpp"
#include "driver/program/state.hpp"
#include "emit/bytecode/instructions.hpp"
#include "emit/bytecode/model.hpp"
#include "support/overloaded.hpp"

namespace ferrule::program {
namespace {

using formats::Assembler;
using formats::Register;
using Registers = std::vector<Register>;

class FunctionWriter {
 public:
  FunctionWriter(const State& state, std::span<const ScheduledGraph> graphs,
                 bytecode::Module& module, Assembler& code)
      : state_(state), graphs_(graphs), module_(module), code_(code) {}

  void run(const State::Definition& function) {
    for (const ValueId argument : function.arguments)
      registers_.emplace(argument, std::ssize(registers_));
    write_block(function.body.value(), std::nullopt);
  }

 private:
  /// The block's result goes to `target`. With none, the function returns it, and a call that gives
  /// it is then followed by Ret, which is what makes a tail call.
  void write_block(const Block& block, std::optional<Register> target) {
    for (const Statement& statement : block.statements) {
      const auto* choice = std::get_if<Switch>(&statement.kind);
      if (choice != nullptr && &statement == &block.statements.back() &&
          statement.result == block.result)
        return write_switch(*choice, registers_.at(statement.operands[0]), target);
      write_statement(statement);
    }
    const Register result = registers_.at(block.result);
    target ? code_.move(result, *target) : code_.ret(result);
  }

  void write_switch(const Switch& choice, Register subject, std::optional<Register> target) {
    const Register value = choice.on_tag ? code_.get_tag(subject) : subject;
    const Assembler::Label end = code_.new_label();
    for (size_t i = 0; i < choice.keys.size(); ++i) {
      const Assembler::Label taken = code_.new_label();
      const Assembler::Label next = code_.new_label();
      code_.branch(value, code_.load_integer(choice.keys[i]), taken, next);
      code_.place(taken);
      write_block(choice.blocks[i], target);
      if (target) code_.jump(end);
      code_.place(next);
    }
    choice.blocks.size() > choice.keys.size() ? write_block(choice.blocks.back(), target)
                                              : code_.fatal();
    code_.place(end);
  }

  Registers registers_of(const std::vector<ValueId>& values) const {
    Registers result;
    for (const ValueId value : values) result.push_back(registers_.at(value));
    return result;
  }

  void write_segment(size_t number) {
    const Segment& segment = state_.segments[number];
    if (segment.outputs.empty()) return;
    const Registers outputs =
        bytecode::write_instructions(module_, code_, graphs_[number], registers_of(segment.inputs));
    for (size_t i = 0; i < outputs.size(); ++i) registers_[segment.outputs[i]] = outputs[i];
  }

  void write_statement(const Statement& statement) {
    const Registers operands = registers_of(statement.operands);
    const auto define = [&](Register value) { registers_[statement.result] = value; };
    match(
        statement.kind, [&](const Compute& compute) { write_segment(compute.segment); },
        [&](const Alias&) { define(operands[0]); },
        [&](const Call& call) { define(code_.invoke(call.function, operands)); },
        [&](const CallClosure&) {
          define(code_.invoke_closure(operands[0], {operands.begin() + 1, operands.end()}));
        },
        [&](const MakeClosure& made) { define(code_.alloc_closure(made.function, operands)); },
        [&](const Construct& made) { define(code_.alloc_adt(made.tag, operands)); },
        [&](const Field& field) { define(code_.get_field(operands[0], field.index)); },
        [&](const Copy& copy) { define(code_.device_copy(operands[0], copy.from, copy.to)); },
        [&](const Switch& choice) {
          define(code_.new_register());
          write_switch(choice, operands[0], registers_[statement.result]);
        });
  }

  const State& state_;
  std::span<const ScheduledGraph> graphs_;
  bytecode::Module& module_;
  Assembler& code_;
  std::map<ValueId, Register> registers_;
};

/// A `main` from tensors to a tensor gives the program a signature, so that it loads as a model.
void describe_main(const State& state, const State::Definition& main, formats::Metadata& metadata) {
  const auto is_host_tensor = [&](ValueId value) {
    return state.slots[value].type && state.slots[value].device == 0;
  };
  const ValueId result = main.body.value().result;
  if (!std::ranges::all_of(joined(main.arguments, {result}), is_host_tensor)) return;
  for (size_t i = 0; i < main.arguments.size(); ++i) {
    metadata.inputs.push_back(
        bytecode::port_of(main.parameters[i].name, state.slots[main.arguments[i]].type.value()));
  }
  metadata.outputs.push_back(bytecode::port_of("result", state.slots[result].type.value()));
}

void add_function(const State& state, const State::Definition& function,
                  std::span<const ScheduledGraph> graphs, bytecode::Module& module) {
  std::vector<std::string> names;
  names.reserve(function.parameters.size());
  for (const Parameter& parameter : function.parameters) names.push_back(parameter.name);
  Assembler code(function.name, std::move(names));
  const size_t calls = module.metadata.calls.size();
  FunctionWriter(state, graphs, module, code).run(function);
  auto& written = module.executable.functions.emplace_back(std::move(code).finish());
  for (size_t i = 0; i < function.arguments.size(); ++i)
    written.parameter_devices[i] = state.slots[function.arguments[i]].device;

  // The metadata describes `main` alone.
  if (function.name == "main") return describe_main(state, function, module.metadata);
  module.metadata.calls.resize(calls);
}

}  // namespace

CompiledModel Builder::compile(const CompileOptions& options) const {
  const State& state = *state_;
  if (!options.backends.empty()) fail("a program cannot have back ends");
  if (state.functions.empty()) fail("the program has no functions");
  for (const State::Definition& function : state.functions) {
    if (!function.body) fail("the function '{}' is declared but not defined", function.name);
  }
  if (!options.placement.empty()) fail("a program has no named nodes to place");
  if (options.ram_limit != 0) fail("a program runs on the virtual machine, and has no ram_limit");
  const Target target = with_options(find_target(options.target), options);
  Dump dump(options.dump_ir);
  std::vector<PlacedGraph> graphs;
  graphs.reserve(state.segments.size());
  for (const Segment& segment : state.segments) {
    graphs.push_back(place_graph(prepare_graph(segment.graph, left_types_of(target), options, dump),
                                 rules_for_segment(segment.graph, target), dump));
  }

  return compile_bytecode(
      std::move(graphs), target, options, dump,
      [&](bytecode::Module& module, std::span<const ScheduledGraph> scheduled) {
        module.executable.devices.clear();
        for (const DLDevice device : state.devices)
          module.executable.devices.push_back({device.device_type, device.device_id});
        for (const State::Definition& function : state.functions)
          add_function(state, function, scheduled, module);
      });
}

}  // namespace ferrule::program
