#include "schedule/gpu/in_place.hpp"

#include <algorithm>

#include "support/overloaded.hpp"

namespace ferrule::gpu {
namespace {

/// An element's offset, in terms of the stage's point in row-major order.
Sym offset_at_point(const Kernel& kernel, const Stage& stage, int buffer, const Indices& indices) {
  const Indices point = unflatten(Sym::variable("point", -1, product(stage.domain)), stage.domain);
  return substitute(flatten(indices, kernel.buffers[buffer].type.shape), axes_to(point));
}

/// Whether a stage reads an input only where the same thread then stores the result of `writer`.
bool reads_own_elements(const Kernel& kernel, const Team& team, size_t reader, int input,
                        size_t writer) {
  const Stage& from = kernel.stages[reader];
  const Stage& to = kernel.stages[writer];
  const auto is_aligned = [&] {
    return std::ranges::all_of(reads_of(from.value, input), [&](const expr::Read& read) {
      return offset_at_point(kernel, from, input, read.indices) ==
             offset_at_point(kernel, to, to.buffer, to.position);
    });
  };
  const auto has_both = [&](const Bundle& bundle) {
    return std::ranges::count(bundle.stages, reader) > 0 &&
           std::ranges::count(bundle.stages, writer) > 0;
  };
  return match(
      team.plan,
      [&](const Maps& maps) { return std::ranges::any_of(maps.bundles, has_both) && is_aligned(); },
      [&](const Dense&) { return reads_of(Sum(from).term, input).empty() && is_aligned(); },
      [&](const Rows& rows) { return reads_before_storing(rows, kernel, reader, input, writer); },
      [](const auto&) { return false; });
}

bool is_safe(const Kernel& kernel, const std::vector<Team>& teams, int input, int output) {
  bool is_written = false;
  for (const Team& team : teams) {
    std::vector<size_t> writers = team.stages;
    std::erase_if(writers, [&](size_t stage) { return kernel.stages[stage].buffer != output; });
    for (const size_t reader : team.stages) {
      if (reads_of(kernel.stages[reader].value, input).empty()) continue;
      const auto is_harmless = [&](size_t writer) {
        return reads_own_elements(kernel, team, reader, input, writer);
      };
      if (is_written || !std::ranges::all_of(writers, is_harmless)) return false;
    }
    is_written = is_written || !writers.empty();
  }
  return true;
}

}  // namespace

std::set<std::pair<int, int>> find_in_place(const Kernel& kernel, const std::vector<Team>& teams) {
  std::set<std::pair<int, int>> pairs;
  for (int output = 0; output < kernel.buffers.size(); ++output) {
    if (kernel.buffers[output].role != Buffer::Role::Output) continue;
    const TensorType& to = kernel.buffers[output].type;
    for (int input = 0; input < kernel.buffers.size(); ++input) {
      const TensorType& from = kernel.buffers[input].type;
      if (kernel.buffers[input].role == Buffer::Role::Input && from.dtype == to.dtype &&
          product(from.shape) == product(to.shape) && is_safe(kernel, teams, input, output))
        pairs.emplace(input, output);
    }
  }
  return pairs;
}

}  // namespace ferrule::gpu
