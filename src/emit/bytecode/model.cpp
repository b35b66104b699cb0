#include "emit/bytecode/model.hpp"

#include <algorithm>

#include "emit/bytecode/instructions.hpp"

namespace ferrule::bytecode {
namespace {

/// The compiler's own sizes mean nothing to a user.
bool is_internal(const Sym& extent) {
  return any_leaf(extent, [](const Atom& leaf) { return leaf.number != 0; });
}

void return_outputs(formats::Assembler& code, const std::vector<Register>& outputs) {
  code.ret(outputs.size() == 1 ? outputs.front() : code.alloc_adt(0, outputs));
}

}  // namespace

formats::Port port_of(std::string name, const TensorType& type) {
  formats::Port port{.name = std::move(name),
                     .type = {to_dlpack(type.dtype)},
                     .has_rank = type.has_rank,
                     .container = static_cast<formats::Port::Container>(type.container)};
  for (const Sym& extent : type.has_rank ? type.shape : Shape()) {
    port.type.shape.push_back(extent.is_constant() && extent != kVaries ? extent.value()
                                                                        : formats::kFreeExtent);
    port.size_names.push_back(extent.is_constant() || is_internal(extent) ? "" : to_string(extent));
  }
  return port;
}

void add_model(Module& module, const ScheduledGraph& scheduled) {
  const Graph& graph = *scheduled.graph;
  std::vector<std::string> parameters;
  std::vector<Register> inputs;
  for (const NodeId id : graph.inputs()) {
    inputs.push_back(std::ssize(parameters));
    parameters.push_back(graph[id].as<Input>()->name);
    module.metadata.inputs.push_back(port_of(parameters.back(), graph[id].type));
  }
  for (const Graph::Output& output : graph.outputs())
    module.metadata.outputs.push_back(port_of(output.name, graph[output.node].type));

  formats::Assembler code("main", std::move(parameters));
  return_outputs(code, write_instructions(module, code, scheduled, inputs));
  auto& function = module.executable.functions.emplace_back(std::move(code).finish());
  for (size_t i = 0; i < inputs.size(); ++i)
    function.parameter_devices[i] = module.add_device((*scheduled.devices)[graph.inputs()[i]]);
}

void add_model_with_caches(Module& module, const ScheduledGraph& scheduled,
                           std::span<const Cache> caches) {
  add_model(module, scheduled);
  std::vector<formats::Executable::Function>& functions = module.executable.functions;
  functions.back().name = formats::kStepFunction;

  formats::Metadata& metadata = module.metadata;
  metadata.inputs.resize(metadata.inputs.size() - caches.size() - 1);
  metadata.outputs.pop_back();
  for (const Cache& cache : caches) {
    metadata.outputs[cache.output] = port_of(metadata.outputs[cache.output].name, cache.grown);
    metadata.caches.push_back({cache.input, cache.output, static_cast<size_t>(cache.axis)});
  }

  std::vector<std::string> parameters;
  std::vector<Register> arguments;
  for (const formats::Port& input : metadata.inputs) {
    arguments.push_back(std::ssize(parameters));
    parameters.push_back(input.name);
  }
  formats::Assembler code("main", std::move(parameters));
  for (const Cache& cache : caches) arguments.push_back(static_cast<Register>(cache.input));
  arguments.push_back(code.load_constant(module.add_constant(Array::of<int64_t>({}, {0}))));
  const Register results = code.invoke(std::ssize(functions) - 1, arguments);
  std::vector<Register> outputs;
  while (outputs.size() < metadata.outputs.size())
    outputs.push_back(code.get_field(results, std::ssize(outputs)));
  return_outputs(code, outputs);
  formats::Executable::Function main = std::move(code).finish();
  std::copy_n(functions.back().parameter_devices.begin(), metadata.inputs.size(),
              main.parameter_devices.begin());
  functions.push_back(std::move(main));
}

}  // namespace ferrule::bytecode
