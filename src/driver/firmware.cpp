#include "driver/firmware.hpp"

#include <algorithm>
#include <cmath>

#include "driver/pipeline.hpp"
#include "driver/requirements.hpp"
#include "emit/firmware/files.hpp"
#include "emit/firmware/text.hpp"
#include "passes/fuse_layers.hpp"
#include "passes/shape_for_layers.hpp"

namespace ferrule {
namespace {

using firmware::Network;
using micro::Core;

/// Of one tensor, and of all the weights. No C compiler would get through much more.
constexpr int64_t kMaxTensorBytes = 1 << 30;
constexpr int64_t kMaxWeightBytes = 256 << 20;

std::string target_of(const CompileOptions& options) {
  return options.target == "native" ? "c" : options.target;
}

Core core_of(const CompileOptions& options) {
  const std::string target = target_of(options);
  if (target == "cortex-m4") return Core::Dsp;
  if (target == "cortex-m55") return Core::Helium;
  if (target != "c")
    fail("--emit c is for the targets cortex-m4, cortex-m55 and c, not '{}'", target);
  return Core::Portable;
}

void require_firmware(const Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  require_static(
      graph,
      fmt::format(
          "it needs fixed shapes, no branch or loop, and at most {} steps of a recurrent layer",
          kFirmwareSteps),
      "firmware");
  int64_t weight_bytes = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!live[id] && !node.is<Input>()) continue;
    if (node.is<Extern>()) {
      fail(
          "{}: firmware cannot run an operator that keeps state or calls other code, as random "
          "and custom ones do",
          describe_sources(node.sources));
    }
    if (node.is<Constant>()) weight_bytes += std::ssize(node.as<Constant>()->value.bytes());
    const int64_t bytes = product(node.type.shape).value() * size_of(node.type.dtype);
    if (bytes <= kMaxTensorBytes) continue;
    fail("{}: a tensor of {} bytes is too large for firmware, where the most is {}",
         node.is<Input>() ? fmt::format("input '{}'", node.as<Input>()->name)
                          : describe_sources(node.sources),
         bytes, kMaxTensorBytes);
  }
  if (weight_bytes > kMaxWeightBytes)
    fail("its weights take {} bytes, but C is written for at most {}", weight_bytes,
         kMaxWeightBytes);
}

void add_encodings(std::vector<Network::Port>& ports, const std::vector<SourceTensor>& sources) {
  for (Network::Port& port : ports) {
    const auto source = std::ranges::find(sources, port.name, &SourceTensor::name);
    if (source != sources.end() && source->scales.size() == 1 && std::isfinite(source->scales[0]))
      port.encoding = {source->scales[0], source->zero_points.at(0)};
  }
}

void dump_layers(const Dump& dump, const Network& network, const firmware::Plan& plan) {
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    int layer = plan.steps[step].first;
    for (const micro::Routine& routine : plan.routines[step]) {
      const std::string name = fmt::format("layer_{}", layer);
      dump.kernel(name, "stages",
                  [&] { return to_string(network.layers[layer].definition.kernel); });
      dump.kernel(name, "loops", [&] { return to_string(routine.function); });
      ++layer;
    }
  }
}

}  // namespace

void check_firmware_options(const CompileOptions& options) {
  core_of(options);
  firmware::check_name(options.name);
  const auto refuse = [](bool is_given, std::string_view option) {
    if (is_given) fail("{} does not apply to --emit c", option);
  };
  refuse(options.executor == Executor::Vm, "--executor vm");
  refuse(!options.state.empty(), "--state");
  refuse(!options.tvm_version.empty(), "--tvm-version");
  refuse(!options.placement.empty(), "--place");
  refuse(!options.backends.empty(), "an external back end");
  refuse(options.keep_parts, "keep_parts");
}

CompiledModel compile_firmware(Graph graph, const CompileOptions& options,
                               const SourceDescription& source) {
  const Core core = core_of(options);
  Dump dump(options.dump_ir);
  graph = prepare_graph(std::move(graph), {DType::I8, DType::I8, true}, options, dump);
  require_firmware(graph);
  graph = split_concatenations(narrow_before_views(graph));
  const Fusion fusion = fuse_layers(graph);
  dump.step("fused", [&] { return to_string(graph, fusion); });

  if (options.progress) options.progress({"planning"});
  Network network = firmware::make_network(graph, fusion, core);
  network.name = options.name;
  network.target = target_of(options);
  add_encodings(network.inputs, source.inputs);
  add_encodings(network.outputs, source.outputs);
  const firmware::Plan plan =
      make_plan(network, options.ram_limit != 0 ? std::optional(options.ram_limit) : std::nullopt);
  dump_layers(dump, network, plan);

  if (options.progress) options.progress({"writing C"});
  return package(network, plan);
}

}  // namespace ferrule
