// `ferrule inspect`. Nothing here loads a library, so a file for any CPU will do.
#include <fmt/format.h>

#include <algorithm>

#include "runtime/formats/disassembly.hpp"
#include "runtime/formats/message.hpp"
#include "runtime/formats/model_files.hpp"
#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/compile.hpp"
#include "tools/ferrule/file_kind.hpp"
#include "tools/ferrule/firmware/plan_view.hpp"
#include "tools/ferrule/firmware/report.hpp"
#include "tools/ferrule/graph_view.hpp"
#include "tools/ferrule/json.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

using namespace formats;

constexpr size_t kNameWidth = 80;

void print_title(const std::string& path, std::string_view kind, const std::vector<Row>& facts) {
  fmt::print("{}: {}\n", printable(path), kind);
  print_table("<<", facts);
}

std::string bracketed(const auto& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

void print_tensors(std::string_view title, const auto& tensors,
                   const std::vector<std::string>& devices = {}) {
  std::vector<Row> rows;
  for (const auto& tensor : tensors) {
    rows.push_back({tensor.name, dtype_name(tensor.type.dtype), bracketed(tensor.type.shape),
                    format_bytes(tensor.type.bytes()),
                    devices.empty() ? "" : devices[rows.size()]});
  }
  print_section(title, "<<<><", rows);
}

void print_ports(std::string_view title, const std::vector<Port>& ports,
                 const std::vector<std::string>& devices) {
  std::vector<Row> rows;
  for (const Port& port : ports) {
    const std::string_view container = container_name(port.container);
    rows.push_back({port.name,
                    text(container, container.empty() ? "" : " of ", dtype_name(port.type.dtype)),
                    port.shape_text(), port.is_static() ? format_bytes(port.type.bytes()) : "",
                    rows.size() < devices.size() ? devices[rows.size()] : ""});
  }
  print_section(title, "<<<><", rows);
}

/// Where a model takes its inputs and leaves its outputs, if it has a GPU and that is known.
struct PortDevices {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

PortDevices port_devices(const Diagram& diagram) {
  PortDevices devices;
  for (const Diagram::Step& step : diagram.steps) {
    if (step.role == Diagram::Role::Input) devices.inputs.push_back(step.device);
    if (step.role == Diagram::Role::Output) devices.outputs.push_back(step.device);
  }
  return devices;
}

PortDevices port_devices(const ModelFiles& files) {
  PortDevices devices;
  const std::optional<size_t> main =
      files.executable ? files.executable->find_function("main") : std::nullopt;
  if (!main || files.metadata->device_type == kDLCPU) return devices;
  for (const int64_t device : files.executable->functions[*main].parameter_devices)
    devices.inputs.push_back(device_type_name(files.executable->devices.at(device).type));
  return devices;
}

void print_signature(const Metadata& metadata, const PortDevices& devices) {
  print_ports("Inputs", metadata.inputs, devices.inputs);
  print_ports("Outputs", metadata.outputs, devices.outputs);
  std::vector<Row> state;
  for (const auto& [input, output] : metadata.state) state.push_back({input, "from", output});
  print_section("State", "<<<", state);
  std::vector<Row> caches;
  for (const Metadata::Cache& cache : metadata.caches)
    caches.push_back({metadata.inputs[cache.input].name, fmt::format("along axis {}", cache.axis)});
  print_section("Grown in place", "<<", caches);
  std::vector<Row> assigned;
  for (const Port& input : metadata.inputs) {
    if (input.is_assigned) assigned.push_back({input.name});
  }
  print_section("Updated in place", "<", assigned);
}

void print_graph(const GraphView& view, const std::optional<Metadata>& metadata) {
  print_signature(metadata ? *metadata : Metadata{.inputs = view.inputs, .outputs = view.outputs},
                  port_devices(view.diagram));
  std::vector<Row> calls;
  for (const Diagram::Step& step : view.diagram.steps) {
    if (step.role != Diagram::Role::Kernel && step.role != Diagram::Role::Copy) continue;
    Row row{std::to_string(calls.size()), step.detail, list_within(step.names, kNameWidth)};
    if (view.spans_devices) row.insert(row.begin() + 1, step.device);
    calls.push_back(std::move(row));
  }
  print_section("Kernel calls", "><<<", calls);
  print_tensors("Weights", view.weights, view.weight_devices);
}

void print_listing(std::string_view title, std::string_view lines) {
  if (!lines.empty()) fmt::print("\n{}\n", title);
  for (size_t end = 0; !lines.empty(); lines.remove_prefix(end + 1)) {
    end = lines.find('\n');
    fmt::print("{}{}\n", end == 0 ? "" : "  ", printable(lines.substr(0, end)));
  }
}

void print_bytecode(const Executable& executable, const std::optional<Metadata>& metadata) {
  print_listing("Statistics", list_statistics(executable));
  print_listing("Virtual devices", list_devices(executable));
  print_listing("Constants", list_constants(executable));
  print_listing("Kernels", list_kernels(executable));
  if (metadata) {
    std::vector<Row> calls;
    for (const Metadata::Call& call : metadata->calls) {
      const Metadata::Kernel& kernel = metadata->kernels.at(call.kernel);
      Row row{std::to_string(call.node), kernel.symbol, list_within(call.sources, kNameWidth)};
      if (metadata->device_type != kDLCPU)
        row.insert(row.begin() + 1,
                   device_type_name(kernel.is_on_gpu ? metadata->device_type : kDLCPU));
      calls.push_back(std::move(row));
    }
    print_section("Kernel calls, by instruction", "><<<", calls);
  }
  print_listing("Bytecode", disassemble(executable));
}

void refuse_to_draw_bytecode(const InspectArguments& arguments) {
  if (arguments.svg.empty()) return;
  throw Error(
      fmt::format("{}: --svg draws a graph and its memory plan, and bytecode has neither; "
                  "a model with no control flow compiles to a graph once --shape fixes its inputs",
                  arguments.path));
}

void refuse_to_draw(const InspectArguments& arguments) {
  if (arguments.svg.empty()) return;
  throw Error(fmt::format("--svg draws a compiled model's graph, and {} has none", arguments.path));
}

void draw(const InspectArguments& arguments, Diagram diagram) {
  if (arguments.svg.empty()) return;
  diagram.title = arguments.path;
  write_file(arguments.svg, draw_svg(diagram));
}

std::vector<Row> facts_of(const Header& header, const Metadata& metadata) {
  const Metadata::Cost& cost = metadata.cost;
  const formats::Level& level = header.level();
  std::vector<Row> facts{{"target", level.target},
                         {"CPU features", fmt::format("{}", fmt::join(level.features, " "))},
                         {"library", fmt::format("{}, in format {}",
                                                 format_bytes(header.file_bytes), header.version)}};
  if (header.levels.size() > 1) {
    std::vector<std::string_view> targets;
    for (const formats::Level& each : header.levels) targets.push_back(each.target);
    facts.insert(facts.begin(), {"levels", fmt::format("{}; the rest is about the target below",
                                                       fmt::join(targets, ", "))});
  }
  const Row scratch{"scratch", fmt::format("{} shared, and {} for each thread",
                                           format_bytes(cost.shared_workspace_bytes),
                                           format_bytes(cost.thread_workspace_bytes))};
  if (metadata.is_kernel) {
    facts.insert(facts.begin(), {"kernel", metadata.name});
    facts.push_back(scratch);
    return facts;
  }
  facts.push_back({"kernels", fmt::format("{}, in {}", metadata.kernels.size(),
                                          counted(metadata.calls.size(), "call"))});
  facts.push_back({"weights", format_bytes(cost.constant_bytes)});
  if (metadata.is_bytecode) return facts;  // The rest depends on the inputs.
  facts.push_back(
      {"arithmetic", fmt::format("{:.3g} GFLOP", static_cast<double>(cost.flops) / 1e9)});
  facts.push_back(
      {"arena", fmt::format("{}, for {} live at the peak", format_bytes(metadata.arena_bytes),
                            format_bytes(metadata.peak_live_bytes))});
  facts.push_back(scratch);
  return facts;
}

size_t count_copies(const ModelFiles& files) {
  if (files.graph) return std::ranges::count(files.graph->nodes, kCopy, &Graph::Node::function);
  size_t copies = 0;
  for (const Executable::Function& function : files.executable->functions)
    copies += std::ranges::count(function.code, Opcode::DeviceCopy, &Instruction::opcode);
  return copies;
}

/// What is where, in a model that has a GPU.
void print_devices(const ModelFiles& files) {
  const Metadata& metadata = *files.metadata;
  const auto row = [&](int device, size_t calls, uint64_t weights, uint64_t arena) -> Row {
    return {
        device_type_name(device),
        describe_share(calls, weights, metadata.is_bytecode ? std::nullopt : std::optional(arena))};
  };
  const size_t gpu_calls = std::ranges::count_if(metadata.calls, [&](const Metadata::Call& call) {
    return metadata.kernels[call.kernel].is_on_gpu;
  });
  std::vector<Row> rows{row(metadata.device_type, gpu_calls, metadata.device_constant_bytes,
                            metadata.device_arena_bytes),
                        row(kDLCPU, metadata.calls.size() - gpu_calls,
                            metadata.cost.constant_bytes - metadata.device_constant_bytes,
                            metadata.arena_bytes - metadata.device_arena_bytes)};
  if (files.graph || files.executable)
    rows.push_back({"copies", std::to_string(count_copies(files))});
  print_section("Devices", "<<", std::move(rows));
}

void inspect_compiled(const InspectArguments& arguments) {
  const ModelFiles files = ModelFiles::open(arguments.path);
  std::optional<GraphView> view;
  if (files.graph) {
    draw(arguments, view.emplace(*files.graph, files.metadata).diagram);
  } else if (files.executable) {
    refuse_to_draw_bytecode(arguments);
  } else {
    refuse_to_draw(arguments);
  }
  if (arguments.json) return fmt::print("{}", to_text(Json::parse(files.describe())));

  const char* alone = view || files.executable ? "a compiled model" : "the kernels of a TVM folder";
  if (!files.header && (view || files.executable)) alone = "a library that TVM exported";
  if (files.is_kernel()) alone = "a compiled composite kernel";
  print_title(arguments.path, files.is_folder ? "a TVM folder" : alone,
              files.header ? facts_of(*files.header, *files.metadata) : std::vector<Row>());
  if (files.metadata && files.metadata->device_type != kDLCPU && !files.is_kernel())
    print_devices(files);
  if (view) return print_graph(*view, files.metadata);
  if (files.metadata) print_signature(*files.metadata, port_devices(files));
  if (files.executable) print_bytecode(*files.executable, files.metadata);
}

void inspect_executable(const InspectArguments& arguments, const std::filesystem::path& path) {
  refuse_to_draw_bytecode(arguments);
  const MappedFile file(path);
  const Executable executable = in_file(file.name(), [&] { return read_executable(file.bytes()); });
  if (arguments.json) {
    return fmt::print("{}",
                      to_text({{"format", "executable"},
                               {"executable", Json::parse(describe_executable(executable))}}));
  }
  print_title(file.name(), "a VM executable", {{"size", format_bytes(file.bytes().size())}});
  print_bytecode(executable, std::nullopt);
}

/// Bytecode can be read without its kernels.
void inspect_folder(const InspectArguments& arguments) {
  const std::filesystem::path folder = arguments.path;
  std::error_code ignored;
  if (exists(folder / kCodeFile, ignored) && !exists(folders_library(folder), ignored)) {
    return inspect_executable(arguments, folder / kCodeFile);
  }
  inspect_compiled(arguments);
}

void inspect_graph(const InspectArguments& arguments) {
  const MappedFile file(arguments.path);
  const Graph graph = in_file(file.name(), [&] { return read_graph(file.text()); });
  const GraphView view(graph, std::nullopt);
  draw(arguments, view.diagram);
  if (arguments.json) {
    return fmt::print("{}",
                      to_text({{"format", "graph"}, {"graph", Json::parse(write_graph(graph))}}));
  }
  print_title(arguments.path, "a graph", {});
  print_graph(view, std::nullopt);
}

void inspect_firmware(const InspectArguments& arguments) {
  const std::filesystem::path path = find_manifest(arguments.path);
  refuse_to_overwrite(path, arguments.svg);
  const Manifest manifest = read_manifest(path);
  draw(arguments, diagram_of(manifest));
  if (arguments.json) return fmt::print("{}", to_text(Json::parse(MappedFile(path).text())));
  print_title(arguments.path, name_of(FileKind::Firmware), {});
  print_firmware(manifest);
}

void inspect_params(const InspectArguments& arguments) {
  refuse_to_draw(arguments);
  const MappedFile file(arguments.path);
  const std::vector<Param> params = in_file(file.name(), [&] { return read_params(file.bytes()); });
  if (!arguments.json) {
    print_title(arguments.path, "a params file", {{"size", format_bytes(file.bytes().size())}});
    return print_tensors("Tensors", params);
  }
  Json tensors = Json::array();
  for (const Param& param : params) {
    tensors.push_back({{"name", param.name},
                       {"dtype", dtype_name(param.type.dtype)},
                       {"shape", param.type.shape},
                       {"bytes", param.type.bytes()}});
  }
  fmt::print("{}", to_text({{"format", "params"}, {"tensors", tensors}}));
}

Json to_json(const std::vector<SourceTensor>& tensors) {
  Json list = Json::array();
  for (const SourceTensor& tensor : tensors) {
    Json shape = Json::array();
    for (const std::string& extent : tensor.shape) {
      shape.push_back(is_number(extent) ? Json::parse(extent, nullptr, false) : Json(extent));
    }
    list.push_back({{"name", tensor.name}, {"dtype", tensor.dtype}, {"shape", shape}});
    if (tensor.scales.empty()) continue;
    list.back()["scales"] = tensor.scales;
    list.back()["zero_points"] = tensor.zero_points;
  }
  return list;
}

std::string describe_quantization(const SourceTensor& tensor) {
  if (tensor.scales.empty()) return "";
  if (tensor.scales.size() > 1)
    return fmt::format("{} scales and zero points", tensor.scales.size());
  return fmt::format("scale {}, zero point {}", tensor.scales[0], tensor.zero_points[0]);
}

std::vector<Row> to_rows(const std::vector<SourceTensor>& tensors) {
  std::vector<Row> rows;
  for (const SourceTensor& tensor : tensors) {
    rows.push_back(
        {tensor.name, tensor.dtype, bracketed(tensor.shape), describe_quantization(tensor)});
  }
  return rows;
}

Json to_json(const SourceDescription& source) {
  return {{"format", "source"},
          {"language", source.format},
          {"producer", source.producer},
          {"inputs", to_json(source.inputs)},
          {"outputs", to_json(source.outputs)},
          {"operators", source.operators},
          {"unsupported", source.unsupported},
          {"weight_bytes", source.weight_bytes}};
}

void print_source(const SourceDescription& source) {
  print_section("Inputs", "<<<<", to_rows(source.inputs));
  print_section("Outputs", "<<<<", to_rows(source.outputs));
  std::vector<Row> operators;
  for (const auto& [name, count] : source.operators) {
    const bool lacking = std::ranges::count(source.unsupported, name) > 0;
    operators.push_back({name, std::to_string(count), lacking ? "unsupported" : ""});
  }
  print_section("Operators", "<><", operators);
}

void inspect_source(const InspectArguments& arguments) {
  refuse_to_draw(arguments);
  const SourceDescription source = read_source(arguments.path);
  if (arguments.json) return fmt::print("{}", to_text(to_json(source)));
  print_title(arguments.path, source.format,
              {{"producer", source.producer}, {"weights", format_bytes(source.weight_bytes)}});
  print_source(source);
}

void inspect_description(const InspectArguments& arguments) {
  refuse_to_draw(arguments);
  const KernelDescription kernel = read_description(arguments.path);
  if (arguments.json) {
    Json report = to_json(kernel.source);
    report["name"] = kernel.name;
    report["process"] = kernel.process;
    report["assigned"] = kernel.assigned;
    return fmt::print("{}", to_text(report));
  }
  print_title(arguments.path, name_of(FileKind::Description),
              {{"kernel", kernel.name}, {"process", kernel.process}});
  print_source(kernel.source);
  std::vector<Row> assigned;
  for (const std::string& name : kernel.assigned) assigned.push_back({name});
  print_section("Updated in place", "<", assigned);
}

}  // namespace

void inspect_command(const InspectArguments& arguments) {
  refuse_to_overwrite(arguments.path, arguments.svg);
  switch (identify(arguments.path)) {
    case FileKind::Artifact: return inspect_compiled(arguments);
    case FileKind::Folder: return inspect_folder(arguments);
    case FileKind::Firmware: return inspect_firmware(arguments);
    case FileKind::Executable: return inspect_executable(arguments, arguments.path);
    case FileKind::Graph: return inspect_graph(arguments);
    case FileKind::Description: return inspect_description(arguments);
    case FileKind::Params: return inspect_params(arguments);
    case FileKind::Source: return inspect_source(arguments);
  }
}

}  // namespace ferrule::cli
