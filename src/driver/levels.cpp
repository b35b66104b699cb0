#include "driver/levels.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/formats/cpu.hpp"
#include "support/dot_product.hpp"
#include "support/error.hpp"

namespace ferrule {
namespace {

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

std::vector<Target> named_levels(const CompileOptions& options) {
  const std::string_view list = options.target;
  // Parts can become the files of any format, and only an artifact has room for several levels.
  if (options.format != Format::Artifact || options.keep_parts || list.find(',') == list.npos)
    return {find_target(list, options.format == Format::Object)};

  std::vector<Target> levels;
  for (const auto name : std::views::split(list, ',')) {
    const std::string_view one = trimmed({name.begin(), name.end()});
    Target level = find_target(one, !names_gpu(one));
    if (level.architecture != Architecture::X86_64 || level.gpu)
      fail("only levels of x86-64 can share an artifact; compile {} by itself", level.name);
    if (std::ranges::count(levels, level.name, &Target::name) == 0)
      levels.push_back(std::move(level));
  }
  // Each level has all the features of those below it.
  std::ranges::sort(levels, {}, [](const Target& level) { return level.features.size(); });
  for (const Target& level : std::span(levels).first(levels.size() - 1)) {
    if (has_dot_extension(level) && level.vector_bytes < levels.back().vector_bytes)
      fail("{} cannot share an artifact with {}, whose CPUs may lack its VNNI", level.name,
           levels.back().name);
  }
  return levels;
}

}  // namespace

std::vector<Target> find_levels(const CompileOptions& options) {
  if (options.ram_limit != 0) fail("--ram-limit is for the arena of --emit c");
  std::vector<Target> levels = named_levels(options);
  for (Target& level : levels) level = with_options(level, options);
  return levels;
}

Target with_options(Target target, const CompileOptions& options) {
  if (options.target == "native" && formats::cpu_has(dot_extension_of(target)))
    target = with_dot_extension(std::move(target));
  target.allows_winograd = target.allows_winograd && options.winograd;
  if (target.gpu) target.gpu->has_tensor_cores = options.tensor_cores;
  return target;
}

}  // namespace ferrule
