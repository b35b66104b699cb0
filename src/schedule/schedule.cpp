#include "schedule/schedule.hpp"

#include <algorithm>

namespace ferrule {
namespace {

using Scope = loops::Buffer::Scope;

/// Sizes come from the arguments' shapes. Those that are no argument's extent get an empty tensor.
void declare_size_arguments(const Kernel& kernel, loops::Function& function) {
  Shape missing;
  for (int number = 0; number < kernel.sizes; ++number) missing.push_back(kernel_size(number));
  for (int buffer = 0; buffer < kernel.buffers.size(); ++buffer) {
    if (function.buffers[buffer].scope != Scope::Argument &&
        kernel.buffers[buffer].role != Buffer::Role::Output)
      continue;
    for (const Sym& extent : kernel.buffers[buffer].type.shape) std::erase(missing, extent);
  }
  for (size_t first = 0; first < missing.size(); first += kMaxRank - 1) {
    const auto some =
        std::span(missing).subspan(first, std::min(kMaxRank - 1, missing.size() - first));
    function.arguments.push_back(static_cast<int>(function.buffers.size()));
    function.buffers.push_back(
        {"sizes", {DType::U8, joined<Sym>({0}, {some.begin(), some.end()})}, Scope::Argument});
  }
}

}  // namespace

loops::Function declare_function(const Kernel& kernel) {
  loops::Function function;
  for (int buffer = 0; buffer < kernel.buffers.size(); ++buffer)
    function.buffers.push_back({kernel.name_of(buffer), kernel.buffers[buffer].type});
  const auto add_arguments = [&](const auto& is_wanted) {
    for (int buffer = 0; buffer < kernel.buffers.size(); ++buffer) {
      if (!is_wanted(buffer, kernel.buffers[buffer].role)) continue;
      function.buffers[buffer].scope = Scope::Argument;
      function.arguments.push_back(buffer);
    }
  };
  std::set<int> read;
  for (const Stage& stage : kernel.stages) read.merge(buffers_read(stage.value));
  add_arguments([&](int buffer, Buffer::Role role) {
    return role <= Buffer::Role::Weight && (kernel.sequential || read.contains(buffer));
  });
  declare_size_arguments(kernel, function);
  add_arguments([](int, Buffer::Role role) { return role == Buffer::Role::Output; });
  return function;
}

std::string kind_of_sequential(const Node& node) {
  if (node.is<Scan>()) return "scan";
  return node.is<Sort>() ? "sort" : "scatter";
}

}  // namespace ferrule
