#include "driver/pipeline.hpp"

#include "driver/calls.hpp"
#include "driver/parts.hpp"
#include "driver/placement.hpp"
#include "driver/requirements.hpp"
#include "emit/bytecode/model.hpp"
#include "emit/package.hpp"
#include "graph/print.hpp"
#include "graph/verify.hpp"
#include "passes/grow_caches.hpp"
#include "passes/passes.hpp"
#include "runtime/formats/disassembly.hpp"
#include "runtime/formats/header.hpp"
#include "runtime/formats/versions.hpp"

namespace ferrule {
namespace {

void begin(std::string_view phase, const CompileOptions& options) {
  if (options.progress) options.progress({phase});
}

/// The option that rules bytecode out, if any does.
std::string_view option_for_graphs(const CompileOptions& options) {
  if (options.format == Format::Object) return "--emit object";
  return options.link_params && options.format == Format::Tvm ? "--link-params" : "";
}

void check_tvm_version(const CompileOptions& options, const Target& target) {
  if (options.tvm_version.empty()) return;
  if (options.format != Format::Tvm) fail("--tvm-version is for the folder of --emit tvm");
  if (target.gpu)
    fail("--tvm-version is for a CPU, since only Ferrule's runtime can start kernels for {}",
         target.name);
  formats::release_of(options.tvm_version, "a model cannot be written for");
}

Bytecode generate_bytecode(std::vector<PlacedGraph> graphs, KernelSet& kernels,
                           const CompileOptions& options, Dump& dump,
                           const FunctionWriter& write_functions) {
  bytecode::Module module(
      [&](loops::Function function) { return kernels.add(std::move(function), "shapes"); });
  write_functions(module, schedule_graphs(graphs, kernels, options, dump));
  graphs.clear();
  kernels.generate();
  module.name_kernels(kernels.descriptions());
  module.metadata.name = options.name;
  if (!options.tvm_version.empty())
    convert_to_version(module.executable, options.tvm_version, &module.metadata);
  dump.step("bytecode", [&] { return formats::disassemble(module.executable); });
  return {std::move(module.executable), std::move(module.metadata)};
}

void check_allows_bytecode(const CompileOptions& options) {
  if (const std::string_view option = option_for_graphs(options); !option.empty())
    fail("{} is for the graph executor, not for the virtual machine", option);
}

/// All but linking. The result's weights are packed, and the originals go with the graph.
Unlinked generate_model(Graph graph, KernelSet& kernels, const CompileOptions& options,
                        Dump& dump) {
  const std::string_view option = option_for_graphs(options);
  const std::string advice = option.empty() ? R"(use --executor vm (in Python, executor="vm"))"
                                            : fmt::format("{} is for no other", option);
  if (options.executor == Executor::Graph) require_static(graph, advice);
  // A folder's bytecode is for TVM's loaders too, which have no instances.
  const std::vector<Cache> caches =
      options.format == Format::Artifact ? find_caches(graph, options.state) : std::vector<Cache>();
  const PlacementRules rules = rules_for_model(graph, caches, kernels.target(), options);
  if (!caches.empty()) graph = grow_caches(graph, caches);
  graph = prepare_graph(std::move(graph), left_types_of(kernels.target()), options, dump);
  const bool is_bytecode = options.executor == Executor::Vm || !is_static(graph);
  if (is_bytecode && !option.empty()) require_static(graph, advice);
  if (is_bytecode) check_allows_bytecode(options);

  std::vector<PlacedGraph> graphs;
  graphs.push_back(place_graph(std::move(graph), rules, dump));
  if (!is_bytecode) {
    const ScheduledGraph scheduled = schedule_graphs(graphs, kernels, options, dump).front();
    return make_program(scheduled, kernels.descriptions());
  }
  return generate_bytecode(
      std::move(graphs), kernels, options, dump,
      [&](bytecode::Module& module, std::span<const ScheduledGraph> scheduled) {
        caches.empty() ? bytecode::add_model(module, scheduled.front())
                       : bytecode::add_model_with_caches(module, scheduled.front(), caches);
        module.metadata.state = options.state;
      });
}

CompiledModel link_model(Unlinked unlinked, const KernelSet& kernels, const CompileOptions& options,
                         const ExternalParts& external, WeightUse use = WeightUse::Keep) {
  begin("linking", options);
  std::vector<std::vector<std::byte>> objects = joined(kernels.objects(), external.objects);
  if (auto* bytecode = std::get_if<Bytecode>(&unlinked)) {
    return package(std::move(bytecode->executable), std::move(bytecode->metadata), objects,
                   kernels.needed_target(), options.format, external.imports, use);
  }
  const auto linker = std::make_shared<const GraphLinker>(
      GraphLinker{std::get<Program>(std::move(unlinked)), std::move(objects),
                  kernels.needed_target(), options.name, options.state, external.imports});
  CompiledModel model =
      linker->link(options.format, options.link_params, options.keep_parts ? WeightUse::Keep : use);
  if (options.keep_parts) model.parts = describe_parts(linker, kernels);
  return model;
}

}  // namespace

Graph prepare_graph(Graph graph, LeftTypes left_types, const CompileOptions& options, Dump& dump) {
  dump.step("imported", [&] { return to_string(graph); });
  verify(graph);
  begin("optimising", options);
  const auto observe = [&](std::string_view pass, const Graph& result) {
    dump.step(pass, [&] { return to_string(result); });
    verify(result);
    begin("optimising", options);
  };
  return optimize(std::move(graph), observe, left_types);
}

CompiledModel compile_bytecode(std::vector<PlacedGraph> graphs, const Target& target,
                               const CompileOptions& options, Dump& dump,
                               const FunctionWriter& write_functions,
                               const ExternalParts& external) {
  check_allows_bytecode(options);
  check_tvm_version(options, target);
  KernelSet kernels(target, options, dump);
  Bytecode bytecode = generate_bytecode(std::move(graphs), kernels, options, dump, write_functions);
  return link_model(std::move(bytecode), kernels, options, external);
}

CompiledModel compile_graph(Graph graph, const Target& target, const CompileOptions& options,
                            const ExternalParts& external, WeightUse use) {
  check_state(graph, options.state);
  check_format(options.format, target, options.state);
  check_tvm_version(options, target);
  Dump dump(options.dump_ir);
  KernelSet kernels(target, options, dump);
  Unlinked unlinked = generate_model(std::move(graph), kernels, options, dump);
  return link_model(std::move(unlinked), kernels, options, external, use);
}

CompiledModel compile_levels(Graph graph, std::span<const Target> targets,
                             const CompileOptions& options, const ExternalParts& external,
                             WeightUse use) {
  if (targets.size() == 1)
    return compile_graph(std::move(graph), targets[0], options, external, use);
  check_state(graph, options.state);
  check_tvm_version(options, targets.front());
  std::vector<CompiledLevel> levels;
  std::vector<std::vector<std::byte>> objects = external.objects;
  for (const Target& target : targets) {
    Dump dump(options.dump_ir.empty() ? "" : options.dump_ir / target.name);
    KernelSet kernels(target, options, dump,
                      levels.empty() ? "" : formats::level_suffix(target.name));
    levels.push_back({target, generate_model(graph, kernels, options, dump)});
    objects.insert(objects.end(), kernels.objects().begin(), kernels.objects().end());
  }
  graph = {};
  begin("linking", options);
  return package_levels(std::move(levels), objects, options.name, options.state, external.imports,
                        use);
}

}  // namespace ferrule
