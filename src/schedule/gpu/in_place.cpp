#include "schedule/gpu/in_place.hpp"

#include <algorithm>

namespace ferrule::gpu {
namespace {

/// An element's offset, in terms of the stage's point in row-major order.
Sym offset_at_point(const Kernel& kernel, const Stage& stage, int buffer, const Indices& indices) {
  const Indices point = unflatten(Sym::variable("point", -1, product(stage.domain)), stage.domain);
  return substitute(flatten(indices, kernel.buffers[buffer].type.shape), axes_to(point));
}

/// Whether one thread computes the same points of both stages, and loads before it stores.
bool share_threads(const Kernel& kernel, const Team& team, size_t reader, size_t writer,
                   int input) {
  if (std::holds_alternative<Dense>(team.plan))
    return reads_of(Sum(kernel.stages[reader]).term, input).empty();
  const auto* maps = std::get_if<Maps>(&team.plan);
  return maps != nullptr && std::ranges::any_of(maps->bundles, [&](const Bundle& bundle) {
           return std::ranges::count(bundle.stages, reader) > 0 &&
                  std::ranges::count(bundle.stages, writer) > 0;
         });
}

bool is_safe(const Kernel& kernel, const std::vector<Team>& teams, int input, int output) {
  bool is_written = false;
  for (const Team& team : teams) {
    std::vector<size_t> writers = team.stages;
    std::erase_if(writers, [&](size_t stage) { return kernel.stages[stage].buffer != output; });
    for (const size_t reader : team.stages) {
      for (const expr::Read& read : reads_of(kernel.stages[reader].value, input)) {
        const auto is_own_element = [&](size_t writer) {
          const Stage& stage = kernel.stages[writer];
          return share_threads(kernel, team, reader, writer, input) &&
                 offset_at_point(kernel, kernel.stages[reader], input, read.indices) ==
                     offset_at_point(kernel, stage, output, stage.position);
        };
        if (is_written || !std::ranges::all_of(writers, is_own_element)) return false;
      }
    }
    is_written = is_written || !writers.empty();
  }
  return true;
}

}  // namespace

std::set<std::pair<int, int>> find_in_place(const Kernel& kernel, const std::vector<Team>& teams) {
  std::set<std::pair<int, int>> pairs;
  for (int output = 0; output < kernel.buffers.size(); ++output) {
    const auto& [role, to, is_counting] = kernel.buffers[output];
    for (int input = 0; input < kernel.buffers.size() && role == Buffer::Role::Output; ++input) {
      const TensorType& from = kernel.buffers[input].type;
      if (kernel.buffers[input].role == Buffer::Role::Input && from.dtype == to.dtype &&
          product(from.shape) == product(to.shape) && is_safe(kernel, teams, input, output))
        pairs.emplace(input, output);
    }
  }
  return pairs;
}

}  // namespace ferrule::gpu
