#include "tools/ferrule/model_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/formats/disassembly.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::cli {
namespace {

using namespace formats;

constexpr size_t kNameWidth = 80;

void print_tensors(std::string_view title, const auto& tensors,
                   const std::vector<std::string>& devices = {}) {
  std::vector<Row> rows;
  for (const auto& tensor : tensors) {
    rows.push_back({tensor.name, dtype_name(tensor.type.dtype), list_text(tensor.type.shape),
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

void print_listing(std::string_view title, std::string_view lines) {
  if (!lines.empty()) fmt::print("\n{}\n", title);
  for (size_t end = 0; !lines.empty(); lines.remove_prefix(end + 1)) {
    end = lines.find('\n');
    fmt::print("{}{}\n", end == 0 ? "" : "  ", printable(lines.substr(0, end)));
  }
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

}  // namespace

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

void print_params(const std::vector<Param>& params) { print_tensors("Tensors", params); }

void print_model(const ModelFiles& files, const std::optional<GraphView>& view) {
  if (files.metadata && files.metadata->device_type != kDLCPU && !files.is_kernel())
    print_devices(files);
  if (view) return print_graph(*view, files.metadata);
  if (files.metadata) print_signature(*files.metadata, port_devices(files));
  if (files.executable) print_bytecode(*files.executable, files.metadata);
}

}  // namespace ferrule::cli
