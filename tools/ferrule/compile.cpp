#include "tools/ferrule/compile.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <string_view>

#include "runtime/formats/files.hpp"
#include "runtime/formats/message.hpp"
#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/compiler_module.hpp"
#include "tools/ferrule/file_kind.hpp"
#include "tools/ferrule/firmware/report.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

const CompilerModule& compiler() {
  static const auto* const module = [] {
    void* library = dlopen(FERRULE_COMPILER_MODULE, RTLD_LAZY);
    const void* table = library ? dlsym(library, "ferrule_compiler_module") : nullptr;
    if (!table) throw Error(fmt::format("cannot open the compiler: {}", dlerror()));
    return static_cast<const CompilerModule*>(table);
  }();
  return *module;
}

/// One line of a terminal, redrawn in place and erased at the end.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { draw(""); }

  void show(const Progress& progress) const {
    constexpr size_t kWidth = 24;
    if (progress.total == 0) return draw(progress.phase);
    const std::string bar(kWidth * progress.done / progress.total, '#');
    draw(fmt::format("{} [{:{}}] {}/{}", progress.phase, bar, kWidth, progress.done,
                     progress.total));
  }

 private:
  void draw(std::string_view text) const {
    if (visible_) std::fprintf(stderr, "\r\033[K%.*s", static_cast<int>(text.size()), text.data());
  }

  bool visible_ = isatty(STDERR_FILENO) != 0;
};

Executor executor_named(std::string_view name) {
  return name == "graph" ? Executor::Graph : name == "vm" ? Executor::Vm : Executor::Auto;
}

Format format_of(const CompileArguments& arguments) {
  const std::string& name = arguments.emit;
  if (name == "c" || (name.empty() && is_firmware_target(arguments.target.name))) return Format::C;
  return name == "tvm" ? Format::Tvm : name == "object" ? Format::Object : Format::Artifact;
}

/// Memories are sold in powers of two, so every unit is one.
uint64_t parse_ram_limit(std::string_view value) {
  static const std::map<std::string_view, int> shifts{
      {"", 0}, {"b", 0}, {"k", 10}, {"kb", 10}, {"kib", 10}, {"m", 20}, {"mb", 20}, {"mib", 20}};
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), number);
  std::string unit(end, value.end());
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (error == std::errc::invalid_argument || !shifts.contains(unit)) {
    throw Error(fmt::format(
        "--ram-limit {}: expected a whole number of bytes, as in 32768, 32K or 1M", value));
  }
  if (error != std::errc() || number > UINT64_MAX >> shifts.at(unit))
    throw Error(fmt::format("--ram-limit {}: the number is too large", value));
  if (number == 0) throw Error(fmt::format("--ram-limit {}: the least limit is 1 byte", value));
  return number << shifts.at(unit);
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

std::vector<std::pair<std::string, std::string>> parse_placement(
    const std::vector<std::string>& values) {
  std::vector<std::pair<std::string, std::string>> placement;
  for (const std::string& value : values) {
    // A name may itself contain '=', which a device never does.
    const size_t equals = value.rfind('=');
    if (equals == std::string::npos) {
      throw Error(
          fmt::format("--place {}: expected a node and a device, as in --place conv1=cpu", value));
    }
    placement.emplace_back(value.substr(0, equals), value.substr(equals + 1));
  }
  return placement;
}

CompileOptions completed(CompileOptions options, const TargetArguments& target,
                         const ProgressLine& line) {
  options.target = target.name == "auto" ? "native" : target.name;
  options.placement = parse_placement(target.placement);
  options.tensor_cores = target.tensor_cores;
  if (target.ram_limit) options.ram_limit = parse_ram_limit(*target.ram_limit);
  options.progress = [&line](const Progress& progress) { line.show(progress); };
  return options;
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

void refuse_flag(bool is_given, std::string_view flag, const std::string& source, FileKind kind) {
  if (!is_given) return;
  throw Error(fmt::format("{} does not apply to {}, which is {}", flag, source, name_of(kind)));
}

using Clock = std::chrono::steady_clock;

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

std::optional<std::string> leading_name(std::string_view value,
                                        const std::vector<std::string>& names) {
  std::optional<std::string> longest;
  for (const std::string& name : names) {
    if (value.starts_with(name + "=") && (!longest || name.size() > longest->size()))
      longest = name;
  }
  return longest;
}

std::map<std::string, std::vector<int64_t>> parse_shapes(const std::vector<std::string>& values) {
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const std::string_view value : values) {
    const auto malformed = [&] {
      return Error(fmt::format(
          "--shape {}: expected a name and whole numbers, as in --shape image=1,3,224,224", value));
    };
    // A name may itself contain '=', which extents never do.
    const size_t equals = value.rfind('=');
    if (equals == std::string_view::npos) throw malformed();
    const auto [entry, is_new] = shapes.try_emplace(std::string(value.substr(0, equals)));
    if (!is_new) throw Error(fmt::format("--shape is given twice for input '{}'", entry->first));

    const char* at = value.begin() + equals + 1;
    while (at != value.end()) {
      if (!entry->second.empty() && *at++ != ',') throw malformed();
      while (at != value.end() && *at == ' ') ++at;
      int64_t extent = -1;
      at = std::from_chars(at, value.end(), extent).ptr;
      if (extent < 0) throw malformed();
      entry->second.push_back(extent);
    }
  }
  return shapes;
}

CompiledModel compile_source(const std::filesystem::path& path, const TargetArguments& target,
                             CompileOptions options) {
  const ProgressLine line;
  return compiler().compile(path, completed(std::move(options), target, line));
}

void save(const CompiledModel& model, const std::filesystem::path& path) {
  (model.*compiler().save)(path);
}

Verdict check_source(const std::filesystem::path& path, const TargetArguments& target,
                     CompileOptions options, const VerifyOptions& how) {
  const ProgressLine line;
  return compiler().verify_source(path, completed(std::move(options), target, line), how);
}

SourceDescription read_source(const std::filesystem::path& path) {
  return compiler().describe_source(path);
}

CompiledKernel compile_description(const std::filesystem::path& path, const TargetArguments& target,
                                   KernelOptions options) {
  constexpr FileKind kKind = FileKind::Description;
  refuse_flag(!target.placement.empty(), "--place", path, kKind);
  refuse_flag(target.ram_limit.has_value(), "--ram-limit", path, kKind);
  refuse_flag(is_firmware_target(target.name), "--target " + target.name, path, kKind);
  options.target = target.name;
  options.tensor_cores = target.tensor_cores;
  return compiler().compile_kernel({path}, options);
}

KernelDescription read_description(const std::filesystem::path& path) {
  return compiler().describe_kernel({path});
}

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
