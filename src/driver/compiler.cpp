// The public entry points: reading a source model, and naming its file in errors.
#include "ferrule/compiler.hpp"

#include <algorithm>

#include "driver/firmware.hpp"
#include "driver/levels.hpp"
#include "driver/pipeline.hpp"
#include "driver/source.hpp"
#include "ferrule/unbound_inputs.hpp"
#include "import/onnx/import.hpp"
#include "import/tflite/import.hpp"
#include "runtime/formats/files.hpp"

namespace ferrule {
namespace {

/// `import_options` have all but what `options` give.
Graph import_model(std::span<const std::byte> model, const CompileOptions& options,
                   ImportOptions import_options) {
  if (options.progress) options.progress({"importing"});
  import_options.shapes = options.shapes;
  for (const auto& [name, tensor] : options.constants)
    import_options.constants.emplace(name,
                                     copy_tensor(tensor, fmt::format("the constant '{}'", name)));
  import_options.frees_batch = options.executor == Executor::Vm;
  if (options.format == Format::C) import_options.unrolled_steps = kFirmwareSteps;
  return is_tflite(model) ? import_tflite(model, import_options)
                          : import_onnx(model, import_options);
}

CompiledModel compile_imported(Graph graph, const Backends& backends,
                               std::span<const Target> levels, const CompileOptions& options) {
  ExternalParts external = hand_over(graph, backends, levels.front(), options);
  // Nothing else has the imported weights, unless a back end has kept some.
  const WeightUse use = backends.all().empty() ? WeightUse::Spend : WeightUse::Keep;
  CompiledModel model = compile_levels(std::move(graph), levels, options, external, use);
  model.external_modules = std::move(external.modules);
  return model;
}

SourceDescription describe(std::span<const std::byte> model) {
  return is_tflite(model) ? describe_tflite(model) : describe_onnx(model);
}

auto naming_file(const std::filesystem::path& path, const auto& action) {
  try {
    return action();
  } catch (const UnboundInputsError& error) {
    throw UnboundInputsError(fmt::format("{}: {}", path.string(), error.what()), error.inputs());
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

CompiledModel compile_file_to_c(const std::filesystem::path& path, const CompileOptions& options) {
  check_firmware_options(options);
  std::vector<std::filesystem::path> external_data;
  Graph graph = import_file(path, options, &external_data);
  const SourceDescription source = describe_source(path);
  CompiledModel model =
      naming_file(path, [&] { return compile_firmware(std::move(graph), options, source); });
  model.external_data = std::move(external_data);
  return model;
}

}  // namespace

Array copy_tensor(const DLTensor& tensor, std::string_view subject) {
  const std::optional<DType> dtype = from_dlpack(tensor.dtype);
  if (!dtype) fail("{} has an element type that is not supported", subject);
  Array array(*dtype, Extents(tensor.shape, tensor.shape + tensor.ndim));
  bool compact = tensor.device.device_type == kDLCPU;
  int64_t stride = 1;
  for (int axis = tensor.ndim; tensor.strides != nullptr && array.size() > 0 && axis-- > 0;
       stride *= tensor.shape[axis]) {
    compact = compact && (tensor.shape[axis] == 1 || tensor.strides[axis] == stride);
  }
  if (!compact) fail("{} must be compact and in host memory", subject);
  std::copy_n(static_cast<const std::byte*>(tensor.data) + tensor.byte_offset, array.bytes().size(),
              array.bytes().data());
  return array;
}

Graph import_file(const std::filesystem::path& path, const CompileOptions& options,
                  std::vector<std::filesystem::path>* external_data, const Backends* backends,
                  NamedNodes* tensors) {
  const MappedFile file(path);
  return naming_file(path, [&] {
    return import_model(file.bytes(), options,
                        {.path = std::filesystem::absolute(path),
                         .files_read = external_data,
                         .backends = backends,
                         .tensors = tensors});
  });
}

CompiledModel compile(const std::filesystem::path& path, const CompileOptions& options) {
  if (options.format == Format::C) return compile_file_to_c(path, options);
  const std::vector<Target> levels = find_levels(options);
  std::vector<std::filesystem::path> external_data;
  const Backends backends = backends_of(options);
  Graph graph = import_file(path, options, &external_data, &backends);
  CompiledModel model = naming_file(
      path, [&] { return compile_imported(std::move(graph), backends, levels, options); });
  model.external_data = std::move(external_data);
  return model;
}

CompiledModel compile(std::span<const std::byte> model, const CompileOptions& options) {
  if (options.format == Format::C) {
    check_firmware_options(options);
    Graph graph = import_model(model, options, {});
    return compile_firmware(std::move(graph), options, describe(model));
  }
  const std::vector<Target> levels = find_levels(options);
  const Backends backends = backends_of(options);
  return compile_imported(import_model(model, options, {.backends = &backends}), backends, levels,
                          options);
}

SourceDescription describe_source(const std::filesystem::path& path) {
  const MappedFile file(path);
  return naming_file(path, [&] { return describe(file.bytes()); });
}

}  // namespace ferrule
