#include "tools/ferrule/compile.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cctype>
#include <charconv>
#include <cstdio>
#include <string_view>

#include "tools/ferrule/compiler_module.hpp"
#include "tools/ferrule/firmware/board.hpp"

namespace ferrule::cli {
namespace {

const CompilerModule& compiler() {
  static const auto* const module = [] {
    if constexpr (FERRULE_HAS_COMPILER == 0)
      throw Error(
          "this build of Ferrule only runs compiled models; compile elsewhere, or install it with "
          "its compiler");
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

void refuse_flag(bool is_given, std::string_view flag, const std::string& source, FileKind kind) {
  if (!is_given) return;
  throw Error(fmt::format("{} does not apply to {}, which is {}", flag, source, name_of(kind)));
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

}  // namespace ferrule::cli
