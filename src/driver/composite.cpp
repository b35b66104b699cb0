// The pipeline for composite descriptions.
#include "ferrule/composite.hpp"

#include <algorithm>

#include "codegen/llvm/codegen.hpp"
#include "driver/cache.hpp"
#include "driver/kernel_target.hpp"
#include "driver/kernels.hpp"
#include "driver/pipeline.hpp"
#include "driver/whole.hpp"
#include "emit/kernel_library.hpp"
#include "import/composite/import.hpp"
#include "import/composite/operators.hpp"
#include "runtime/formats/files.hpp"
#include "runtime/formats/header.hpp"
#include "support/parallel.hpp"

namespace ferrule {
namespace {

using composite::Declaration;
using composite::Description;

/// Calls `action` on the description, and names its file in any error.
auto with_description(const KernelSource& source, const auto& action) {
  std::optional<MappedFile> file;
  if (!source.json) file.emplace(source.path);
  try {
    return action(
        composite::read_description(file ? file->text() : std::string_view(*source.json)));
  } catch (const Error& error) {
    if (source.path.empty()) throw;
    fail("{}: {}", source.path.string(), error.what());
  }
}

/// A bad name is the caller's mistake, and so is reported with no description's name before it.
void check_target(const KernelOptions& options) { find_kernel_target(options, ""); }

WholeFunction lower(const Description& description, const Target& target,
                    const KernelOptions& options, Dump& dump) {
  const Graph graph =
      prepare_graph(composite::import_description(description), left_types_of(target), {}, dump);
  WholeFunction whole =
      schedule_whole(graph, composite::assigned_inputs(description), target, options.attrs, dump);
  const std::vector<Declaration> arguments = joined(description.inputs, description.outputs);
  loops::Function& function = whole.function;
  FERRULE_ASSERT(function.arguments.size() == arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    function.buffers[function.arguments[i]].declared = {arguments[i].type.dlpack(),
                                                        shape_of(arguments[i].shape)};
  }
  return whole;
}

formats::Metadata metadata_of(const Description& description, const loops::Function& function) {
  formats::Metadata metadata{.name = description.name, .is_kernel = true};
  const auto port = [&](const Declaration& tensor) {
    formats::Port result{tensor.name, {tensor.type.dlpack(), tensor.shape}};
    metadata.cost.io_bytes += result.type.bytes();
    return result;
  };
  for (const Declaration& input : description.inputs) metadata.inputs.push_back(port(input));
  for (const Declaration& output : description.outputs) metadata.outputs.push_back(port(output));
  for (const int position : composite::assigned_inputs(description))
    metadata.inputs[position].is_assigned = true;
  using Scope = loops::Buffer::Scope;
  metadata.cost.shared_workspace_bytes = scratch_bytes(function, Scope::Call).value();
  metadata.cost.thread_workspace_bytes = scratch_bytes(function, Scope::Thread).value();
  return metadata;
}

std::vector<std::byte> build(const Description& description, const Target& target,
                             const KernelOptions& options) {
  constexpr size_t kMaxFileName = 100;
  Dump dump(options.dump_ir);
  const loops::Function function = lower(description, target, options, dump).function;
  const std::string symbol = object_symbol(description.name);
  const std::string file = symbol.substr(0, kMaxFileName);
  dump.kernel(file, "loops", [&] { return to_string(function); });
  llvm_backend::ObjectCode code =
      llvm_backend::generate(function, symbol, target, dump.is_enabled());
  dump_code(dump, file, function, code);
  return package_kernel(metadata_of(description, function), code.elf, target);
}

std::string cache_key(const Description& description, const Target& target,
                      const KernelOptions& options) {
  std::string key = fmt::format("{} {} {}", target.name, target.l1_bytes, target.l2_bytes);
  for (const std::string& feature : target.features) key += " +" + feature;
  if (target.gpu && target.gpu->has_tensor_cores) key += " +tensor-cores";
  for (const auto& [name, value] : options.attrs)
    key += fmt::format(" {}:{}={}", name.size(), name, value);
  return key + "\n" + fingerprint(description);
}

CompiledKernel compile_source(const KernelSource& source, const KernelOptions& options) {
  return with_description(source, [&](const Description& description) {
    const auto [target, note] = find_kernel_target(options, description.process);
    CompiledKernel kernel{.name = description.name, .target = target.name, .note = note};
    const std::optional<CacheEntry> entry =
        options.cache ? CacheEntry::find(cache_key(description, target, options)) : std::nullopt;
    if (entry && options.dump_ir.empty()) kernel.library = entry->read();
    kernel.from_cache = !kernel.library.empty();
    if (!kernel.from_cache) {
      kernel.library = build(description, target, options);
      if (entry) entry->write(kernel.library);
    }
    const formats::Region metadata = formats::read_header(kernel.library)->level().metadata;
    const auto cost = formats::read_metadata(text_of(metadata.of(kernel.library))).cost;
    kernel.scratch_bytes = cost.shared_workspace_bytes + cost.thread_workspace_bytes;
    return kernel;
  });
}

std::vector<SourceTensor> source_tensors(const std::vector<Declaration>& tensors) {
  std::vector<SourceTensor> result;
  for (const Declaration& tensor : tensors) {
    result.push_back({tensor.name, formats::dtype_name(tensor.type.dlpack())});
    for (const int64_t extent : tensor.shape) result.back().shape.push_back(std::to_string(extent));
  }
  return result;
}

}  // namespace

void CompiledKernel::save(const std::filesystem::path& path) const { write_file(path, library); }

CompiledKernel compile_kernel(const KernelSource& source, const KernelOptions& options) {
  check_target(options);
  return compile_source(source, options);
}

std::vector<CompiledKernel> compile_kernels(std::span<const KernelSource> sources,
                                            const KernelOptions& options) {
  check_target(options);
  std::vector<CompiledKernel> kernels(sources.size());
  const auto compile_one = [&](size_t position) {
    KernelOptions own{.target = options.target,
                      .attrs = options.attrs,
                      .cache = options.cache,
                      .tensor_cores = options.tensor_cores};
    if (!options.dump_ir.empty()) own.dump_ir = options.dump_ir / std::to_string(position);
    kernels[position] = blaming(fmt::format("description {}", position),
                                [&] { return compile_source(sources[position], own); });
  };
  parallel_for(sources.size(), compile_one, [&](size_t done) {
    if (options.progress) options.progress({"compiling kernels", done, sources.size()});
  });
  return kernels;
}

LoweredKernel lower_kernel(const KernelSource& source, const KernelOptions& options) {
  check_target(options);
  return with_description(source, [&](const Description& description) {
    const auto [target, note] = find_kernel_target(options, description.process);
    Dump dump(options.dump_ir);
    const WholeFunction whole = lower(description, target, options, dump);
    LoweredKernel lowered{to_string(whole.function), {}, note};
    for (const auto& [name, value, least, most, meaning] : whole.choices)
      lowered.tuning.push_back({name, value, least, most, meaning});
    return lowered;
  });
}

KernelDescription describe_kernel(const KernelSource& source) {
  return with_description(source, [](const Description& description) {
    KernelDescription result{description.name,
                             description.process,
                             {},
                             {.format = "composite",
                              .inputs = source_tensors(description.inputs),
                              .outputs = source_tensors(description.outputs)}};
    for (const int position : composite::assigned_inputs(description))
      result.assigned.push_back(description.inputs[position].name);
    for (const composite::Step& step : description.steps) {
      if (++result.source.operators[step.op] == 1 && composite::find_operator(step.op) == nullptr)
        result.source.unsupported.push_back(step.op);
    }
    std::ranges::sort(result.source.unsupported);
    return result;
  });
}

}  // namespace ferrule
