// The header that a user's firmware includes.
#include "emit/firmware/files.hpp"
#include "emit/firmware/text.hpp"

namespace ferrule::firmware {
namespace {

std::string describe_ports(const Network& network, const std::vector<Network::Port>& ports,
                           std::string_view kind) {
  const std::string prefix = fmt::format("{}_{}", upper_case(network.name), kind);
  std::string text = fmt::format("\n#define {}_COUNT {}\n", prefix, ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const Network::Port& port = ports[i];
    const Network::Tensor& tensor = network.tensors[port.tensor];
    const auto define = [&](std::string_view key, const auto& value) {
      text += fmt::format("#define {}{}_{} {}\n", prefix, i, key, value);
    };
    text += fmt::format("\n/* {} {} */\n", tensor.dtype, to_string(shape_of(port.shape)));
    define("NAME", string_literal(port.name));
    define("RANK", port.shape.size());
    // C has no empty list.
    define("SHAPE",
           fmt::format("{{{}}}", fmt::join(port.shape.empty() ? Extents{1} : port.shape, ", ")));
    define("ELEMENTS", element_count(port.shape));
    define("BYTES", tensor.bytes());
    if (!port.encoding) continue;
    define("SCALE", fmt::format("({:#}f)", port.encoding->scale));
    define("ZERO_POINT", fmt::format("({})", port.encoding->zero_point));
  }
  return text;
}

}  // namespace

std::string run_signature(const Network& network) {
  std::string parameters;
  const auto add = [&](const std::vector<Network::Port>& ports, bool are_inputs) {
    for (size_t i = 0; i < ports.size(); ++i) {
      parameters += fmt::format("{}{}* {}{}, ", are_inputs ? "const " : "",
                                standard_type(network.tensors[ports[i].tensor].dtype),
                                are_inputs ? "input" : "output", i);
    }
  };
  add(network.inputs, true);
  add(network.outputs, false);
  return fmt::format("int {}_run({}void* arena)", network.name, parameters);
}

std::string write_header(const Firmware& firmware) {
  constexpr std::string_view kFile =
      R"c(/* The model {name} for {target}, written by Ferrule. Add {name}.c to your build.
 *
 * Tensors are compact and row-major. An element q of a quantised one stands for
 * SCALE * (q - ZERO_POINT). */
#ifndef FERRULE_MODEL_{name}_H
#define FERRULE_MODEL_{name}_H

#include <stdint.h>

#define {NAME}_ARENA_BYTES {arena}
#define {NAME}_ARENA_ALIGNMENT {alignment}
#define {NAME}_WEIGHT_BYTES {weights}
{inputs}{outputs}
#ifdef __cplusplus
extern "C" {{
#endif

/* Runs the model, and leaves the inputs intact. No two arguments may overlap. The arena is all the
 * memory that it uses besides a little stack, and must be aligned to {NAME}_ARENA_ALIGNMENT. Nothing
 * there is kept between calls, and calls with different arenas may run at once. Build with -O2 or
 * -O3: without optimisation, the stack can be tens of kilobytes.
 *
 * Returns 0, or -1 if the arena is not aligned{errors} */
{signature};

#ifdef __cplusplus
}}
#endif

#endif
)c";
  const auto& [network, plan, code] = firmware;
  std::string errors = code.complaints.empty() ? "." : ", or the number of an error:";
  for (size_t i = 0; i < code.complaints.size(); ++i)
    errors += fmt::format("\n *   {}: {}", i + 1, string_literal(code.complaints[i]));
  return fmt::format(kFile, fmt::arg("name", network.name), fmt::arg("target", network.target),
                     fmt::arg("NAME", upper_case(network.name)),
                     fmt::arg("arena", plan.arena_bytes), fmt::arg("alignment", kArenaAlignment),
                     fmt::arg("weights", code.weight_bytes),
                     fmt::arg("inputs", describe_ports(network, network.inputs, "INPUT")),
                     fmt::arg("outputs", describe_ports(network, network.outputs, "OUTPUT")),
                     fmt::arg("errors", errors), fmt::arg("signature", run_signature(network)));
}

}  // namespace ferrule::firmware
