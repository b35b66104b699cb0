#include "schedule/choices.hpp"

#include <algorithm>

namespace ferrule {

int64_t offer(const Chooser& choose, const Kernel& kernel, size_t stage, Choice choice) {
  if (!choose || choice.most <= choice.least) return choice.value;
  // Other choices add and remove stages, but leave the buffers' names alone.
  const int buffer = kernel.stages[stage].buffer;
  const auto part =
      std::ranges::count(std::span(kernel.stages).first(stage), buffer, &Stage::buffer);
  choice.name = fmt::format("{}{}.{}", kernel.name_of(buffer),
                            part > 0 ? fmt::format("_{}", part) : "", choice.name);
  choice.most = std::max(choice.most, choice.value);
  return choose(choice);
}

}  // namespace ferrule
