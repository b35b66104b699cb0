// `ferrule compile`.
#include "tools/ferrule/compile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <string_view>

#include "runtime/formats/files.hpp"
#include "runtime/formats/message.hpp"
#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/file_kind.hpp"
#include "tools/ferrule/firmware/report.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

using Clock = std::chrono::steady_clock;

Executor executor_named(std::string_view name) {
  return name == "graph" ? Executor::Graph : name == "vm" ? Executor::Vm : Executor::Auto;
}

Format format_of(const CompileArguments& arguments) {
  const std::string& name = arguments.emit;
  if (name == "c" || (name.empty() && is_firmware_target(arguments.target.name))) return Format::C;
  return name == "tvm" ? Format::Tvm : name == "object" ? Format::Object : Format::Artifact;
}

std::map<std::string, std::string> parse_state(const CompileArguments& arguments) {
  std::map<std::string, std::string> state;
  for (const std::string& value : arguments.state) {
    std::optional<std::string> input;
    if (std::ranges::count(value, '=') == 1) {
      input = value.substr(0, value.find('='));
    } else if (value.find('=') != std::string::npos) {
      input = leading_name(value, names_of(read_source(arguments.source).inputs));
    }
    if (!input) {
      throw Error(fmt::format(
          "--state {}: expected an input and an output, as in --state past=present", value));
    }
    if (!state.emplace(*input, value.substr(input->size() + 1)).second) {
      throw Error(fmt::format("--state is given twice for input '{}'", *input));
    }
  }
  return state;
}

std::map<std::string, int64_t> parse_attrs(const std::vector<std::string>& values) {
  std::map<std::string, int64_t> attrs;
  for (const std::string_view value : values) {
    const size_t equals = value.rfind('=');
    const std::string_view digits =
        equals == std::string_view::npos ? "" : value.substr(equals + 1);
    int64_t number = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    if (error != std::errc() || end != digits.end())
      throw Error(fmt::format("--attr {}: expected NAME=NUMBER, with a whole number", value));
    if (!attrs.emplace(value.substr(0, equals), number).second)
      throw Error(fmt::format("--attr is given twice for '{}'", value.substr(0, equals)));
  }
  return attrs;
}

void print_summary(const CompileSummary& summary) {
  std::vector<Row> rows{
      {"kernels", fmt::format("{}, in {}", summary.kernels, counted(summary.calls, "call"))},
      {"weights", format_bytes(summary.weight_bytes)}};
  if (summary.executor == Executor::Vm) {
    rows.push_back({"bytecode", counted(summary.instructions, "instruction")});
    rows.push_back({"peak memory", "depends on the inputs"});
  } else {
    rows.push_back(
        {"peak memory",
         fmt::format("{} of tensors and {} of scratch, besides inputs and outputs",
                     format_bytes(summary.arena_bytes), format_bytes(summary.workspace_bytes))});
  }
  if (summary.target.starts_with("cuda") || summary.target.starts_with("opencl")) {
    const auto share = [&](size_t calls, uint64_t weights, uint64_t arena) {
      return describe_share(calls, weights,
                            summary.executor == Executor::Vm ? std::nullopt : std::optional(arena));
    };
    rows.push_back({"on the GPU",
                    share(summary.gpu_calls, summary.gpu_weight_bytes, summary.gpu_arena_bytes)});
    rows.push_back({"on the CPU", share(summary.calls - summary.gpu_calls,
                                        summary.weight_bytes - summary.gpu_weight_bytes,
                                        summary.arena_bytes - summary.gpu_arena_bytes)});
    rows.push_back({"copies", std::to_string(summary.copies)});
  }
  print_table("<<", std::move(rows));
}

void print_compiled(const CompileArguments& arguments, std::string_view target,
                    Clock::time_point start) {
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  fmt::print("Compiled {} for {} in {}\n", printable(arguments.output), target,
             format_seconds(elapsed.count()));
}

void compile_composite(const CompileArguments& arguments) {
  constexpr FileKind kKind = FileKind::Description;
  const CompileArguments defaults;
  refuse_flag(!arguments.shapes.empty(), "--shape", arguments.source, kKind);
  refuse_flag(!arguments.state.empty(), "--state", arguments.source, kKind);
  refuse_flag(arguments.executor != defaults.executor, "--executor", arguments.source, kKind);
  refuse_flag(!arguments.emit.empty() && arguments.emit != "so", "--emit " + arguments.emit,
              arguments.source, kKind);
  refuse_flag(arguments.link_params, "--link-params", arguments.source, kKind);
  refuse_flag(arguments.no_winograd, "--no-winograd", arguments.source, kKind);
  refuse_flag(!arguments.tvm_version.empty(), "--tvm-version", arguments.source, kKind);
  refuse_flag(arguments.name != defaults.name, "--name", arguments.source, kKind);

  const auto start = Clock::now();
  const CompiledKernel kernel = compile_description(arguments.source, arguments.target,
                                                    {.attrs = parse_attrs(arguments.attrs),
                                                     .cache = !arguments.no_cache,
                                                     .dump_ir = arguments.dump_ir});
  write_file(arguments.output, kernel.library);
  print_compiled(arguments, kernel.target, start);
  std::vector<Row> rows{{"kernel", kernel.name}, {"scratch", format_bytes(kernel.scratch_bytes)}};
  if (kernel.from_cache) rows.push_back({"from", "the cache"});
  if (!kernel.note.empty()) rows.push_back({"note", kernel.note});
  print_table("<<", std::move(rows));
}

}  // namespace

void compile_command(const CompileArguments& arguments) {
  const FileKind kind = identify(arguments.source);
  if (kind != FileKind::Source && kind != FileKind::Description) {
    throw Error(fmt::format("{} is {}, not a source model", arguments.source, name_of(kind)));
  }
  refuse_to_overwrite(arguments.source, arguments.output);
  if (kind == FileKind::Description) return compile_composite(arguments);
  refuse_flag(!arguments.attrs.empty(), "--attr", arguments.source, kind);

  const auto start = Clock::now();
  const CompiledModel model = compile_source(arguments.source, arguments.target,
                                             {.shapes = parse_shapes(arguments.shapes),
                                              .executor = executor_named(arguments.executor),
                                              .format = format_of(arguments),
                                              .name = arguments.name,
                                              .dump_ir = arguments.dump_ir,
                                              .state = parse_state(arguments),
                                              .link_params = arguments.link_params,
                                              .tvm_version = arguments.tvm_version,
                                              .winograd = !arguments.no_winograd});
  for (const auto& file : model.external_data) refuse_to_overwrite(file, arguments.output);
  for (const auto& [name, text] : model.sources)
    refuse_to_overwrite(arguments.source, std::filesystem::path(arguments.output) / name);
  save(model, arguments.output);
  print_compiled(arguments, model.summary.target, start);
  if (model.format == Format::C) return print_firmware_summary(manifest_of(model, arguments.name));
  print_summary(model.summary);
}

}  // namespace ferrule::cli
