#include "driver/verify/references.hpp"

#include <algorithm>

#include "driver/pipeline.hpp"
#include "driver/placement.hpp"
#include "driver/source.hpp"
#include "emit/bytecode/model.hpp"
#include "import/onnx/instrument.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace ferrule {
namespace {

bool can_be_fed(const Graph& graph, const Checkpoint& checkpoint) {
  const TensorType& type = graph[checkpoint.id].type;
  return checkpoint.is_rounded && type.is_tensor() && is_static(type.shape);
}

/// The least that lowering needs: no empty tensors and no trivial reductions, in regions too.
Graph normalized(const Graph& graph) {
  return rewrite(simplify(graph), [](const Rewrite& step) {
    std::vector<Graph> regions;
    for (const Subgraph& region : regions_of(step.node)) regions.push_back(normalized(*region));
    if (regions.empty()) return step.keep();
    return step.graph.add(with_regions(step.node, std::move(regions)), step.operands,
                          step.node.type);
  });
}

/// For this CPU whatever the model's target, and for the virtual machine, which takes any graph.
std::vector<std::byte> compile_unoptimized(const Graph& graph, const CompileOptions& given) {
  const CompileOptions options{.progress = given.progress};
  Target target = find_target("native");
  target.allows_winograd = false;
  Dump dump({});
  Graph plain = normalized(graph);
  const PlacementRules rules = rules_for_model(plain, {}, target, options);
  std::vector<PlacedGraph> graphs;
  graphs.push_back(place_graph(std::move(plain), rules, dump));
  const auto write = [](bytecode::Module& module, std::span<const ScheduledGraph> scheduled) {
    bytecode::add_model(module, scheduled.front());
  };
  return compile_bytecode(std::move(graphs), target, options, dump, write).library;
}

Reference running(std::vector<std::byte> model, Selection outputs, Selection fed,
                  const ModelRunner& run) {
  auto compute = [model = std::move(model), outputs, run](const Readings& values) {
    return take_readings(run, model, outputs, values);
  };
  return {std::move(outputs), std::move(fed), std::move(compute)};
}

}  // namespace

Readings take_readings(const ModelRunner& run, std::span<const std::byte> model,
                       const Selection& outputs, const Readings& fed) {
  std::map<std::string, DLTensor> inputs;
  for (const auto& [checkpoint, tensors] : fed) {
    const Array& array = tensors.front();
    inputs[input_name(checkpoint)] = {.data = array.bytes().data(),
                                      .device = {kDLCPU, 0},
                                      .ndim = static_cast<int32_t>(array.shape().size()),
                                      .dtype = to_dlpack(array.dtype()),
                                      .shape = const_cast<int64_t*>(array.shape().data())};
  }
  std::vector<Tensors> results(outputs.size());
  run(model, inputs, [&](size_t output, const DLTensor& tensor) {
    results.at(output).push_back(copy_tensor(tensor, "a result"));
  });
  Readings readings;
  for (size_t i = 0; i < outputs.size(); ++i) readings[outputs[i]] = std::move(results[i]);
  return readings;
}

Reference unoptimized_reference(const Graph& graph, const std::vector<Checkpoint>& checkpoints,
                                const CompileOptions& options, const ModelRunner& run) {
  Selection outputs;
  Selection fed;
  for (size_t i = 0; i < checkpoints.size(); ++i) {
    outputs.push_back(i);
    if (can_be_fed(graph, checkpoints[i])) fed.push_back(i);
  }
  return running(compile_unoptimized(expose(graph, checkpoints, outputs, fed), options), outputs,
                 fed, run);
}

Reference onnx_reference(const Graph& graph, const std::vector<Checkpoint>& checkpoints,
                         std::span<const std::byte> source, const NamedNodes& tensors,
                         const ModelRunner& run) {
  // Of several names for one value, such as an Identity makes, the first is the one to feed.
  std::map<NodeId, std::string> names;
  for (const auto& [name, id] : tensors) names.emplace(id, name);
  for (const Graph::Output& output : graph.outputs()) names.emplace(output.node, output.name);
  Selection outputs;
  Selection fed;
  std::vector<onnx::Tap> taps;
  for (size_t i = 0; i < checkpoints.size(); ++i) {
    const auto name = names.find(checkpoints[i].id);
    const DType dtype = graph[checkpoints[i].id].type.dtype;
    const bool is_in_numpy = !is_storage_only(dtype) || dtype == DType::F16;
    if (name == names.end() || !is_in_numpy) continue;
    outputs.push_back(i);
    if (can_be_fed(graph, checkpoints[i])) fed.push_back(i);
    taps.push_back({name->second, can_be_fed(graph, checkpoints[i]) ? input_name(i) : "", dtype});
  }
  return running(onnx::instrument(source, taps), outputs, fed, run);
}

}  // namespace ferrule
