// `ferrule inspect`. Nothing here loads a library, so a file for any CPU will do.
#include <fmt/format.h>

#include "runtime/formats/disassembly.hpp"
#include "runtime/formats/executable_json.hpp"
#include "runtime/formats/message.hpp"
#include "runtime/formats/model_files.hpp"
#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/compile.hpp"
#include "tools/ferrule/file_kind.hpp"
#include "tools/ferrule/firmware/plan_view.hpp"
#include "tools/ferrule/firmware/report.hpp"
#include "tools/ferrule/graph_view.hpp"
#include "tools/ferrule/json.hpp"
#include "tools/ferrule/model_report.hpp"
#include "tools/ferrule/source_report.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

using namespace formats;

void print_title(const std::string& path, std::string_view kind, const std::vector<Row>& facts) {
  fmt::print("{}: {}\n", printable(path), kind);
  print_table("<<", facts);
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

std::string_view title_of(const ModelFiles& files) {
  if (files.is_folder) return "a TVM folder";
  if (files.is_kernel()) return "a compiled composite kernel";
  if (!files.graph && !files.executable) return "the kernels of a TVM folder";
  return files.header ? "a compiled model" : "a library that TVM exported";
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

  print_title(arguments.path, title_of(files),
              files.header ? facts_of(*files.header, *files.metadata) : std::vector<Row>());
  print_model(files, view);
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
    return print_params(params);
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
