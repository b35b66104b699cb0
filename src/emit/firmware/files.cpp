#include "emit/firmware/files.hpp"

#include <algorithm>

#include "codegen/c/firmware_prelude.hpp"
#include "codegen/c/source.hpp"

namespace ferrule::firmware {
namespace {

std::string define_run(const Firmware& firmware) {
  const auto& [network, plan, code] = firmware;
  std::vector<std::string> addresses(network.tensors.size());
  for (size_t id = 0; id < addresses.size(); ++id) {
    if (const auto& place = plan.places[id])
      addresses[id] = fmt::format("AT(base, {})", place->offset);
  }
  c_backend::Source body;
  if (std::ranges::any_of(code.steps, &Code::StepFunction::can_fail)) body.line("int status;");
  body.line("/* Otherwise a compiler keeps each address on the stack until its last use. */");
  body.line("void* const volatile base = arena;");
  body.line("if ((uintptr_t)base % {} != 0) return -1;", kArenaAlignment);
  for (size_t i = 0; i < network.inputs.size(); ++i) {
    addresses[network.inputs[i].tensor] = fmt::format("input{}", i);
    if (network.tensors[network.inputs[i].tensor].last < 0) body.line("(void)input{};", i);
  }
  for (size_t i = 0; i < network.outputs.size(); ++i)
    addresses[network.outputs[i].tensor] = fmt::format("output{}", i);

  for (size_t step = 0; step < code.steps.size(); ++step) {
    std::vector<std::string> arguments = select_items(addresses, code.steps[step].parameters());
    if (plan.steps[step].scratch_bytes > 0)
      arguments.push_back(fmt::format("AT(base, {})", plan.scratch_offsets[step]));
    const std::string call = fmt::format("step_{}({})", step, fmt::join(arguments, ", "));
    code.steps[step].can_fail ? body.line("if ((status = {}) != 0) return status;", call)
                              : body.line("{};", call);
  }
  return fmt::format("{} {{\n{}  return 0;\n}}\n", run_signature(network), body.text());
}

std::string write_source(const Firmware& firmware) {
  constexpr std::string_view kFile =
      R"c(/* The model {name} for {target}, written by Ferrule. {name}.h says how to call it. */
#include "{name}.h"

{prelude}
#define AT(base, offset) ((void*)((u8*)(base) + (offset)))

#include "{name}.weights.h"
{functions}
{run}
#ifdef FERRULE_WITH_CRT
#include "{name}.crt.h"
#endif
)c";
  const Code& code = firmware.code;
  return fmt::format(kFile, fmt::arg("name", firmware.network.name),
                     fmt::arg("target", firmware.network.target),
                     fmt::arg("prelude", c_backend::firmware_prelude(code.functions)),
                     fmt::arg("functions", code.functions), fmt::arg("run", define_run(firmware)));
}

}  // namespace

CompiledModel package(const Network& network, const Plan& plan) {
  const Firmware firmware{network, plan, generate_code(network, plan)};
  const std::string& name = network.name;
  CompiledModel model{.format = Format::C, .graph_json = write_graph(firmware)};
  model.summary = {.target = network.target,
                   .kernels = firmware.code.distinct_layers,
                   .calls = network.layers.size(),
                   .weight_bytes = static_cast<uint64_t>(firmware.code.weight_bytes),
                   .arena_bytes = static_cast<uint64_t>(plan.arena_bytes)};
  model.sources = {
      {name + ".h", write_header(firmware)},
      {name + ".c", write_source(firmware)},
      {name + ".json", write_manifest(firmware)},
      {name + ".crt.h", write_crt_module(firmware, model.graph_json)},
      {name + ".graph.json", model.graph_json},
  };
  model.sources[name + ".weights.h"] = fmt::format(
      "/* A part of {}.c: the weights, in the order in which the layers read them. */\n{}", name,
      firmware.code.weights);
  return model;
}

}  // namespace ferrule::firmware
