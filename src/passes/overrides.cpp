#include "passes/overrides.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <set>

namespace ferrule {
namespace {

constexpr size_t kNamesShown = 3;

/// A name matches itself, even if it has brackets or stars.
bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

void collect_names(const Graph& graph, std::set<std::string>& names) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].is<Input>()) continue;
    names.insert(graph[id].sources.begin(), graph[id].sources.end());
    for (const Subgraph& region : regions_of(graph[id])) collect_names(*region, names);
  }
}

bool names_the_gpu(const std::string& pattern, const std::string& device, const Target& target) {
  if (device == "cpu") return false;
  if (device != "gpu" && device != "cuda" && device != "opencl")
    fail("'{}' cannot be placed on '{}'; a device is cpu or gpu", pattern, device);
  if (!target.gpu) {
    fail(
        "'{}' cannot be placed on '{}', since the target {} has no GPU; compile for cuda or opencl",
        pattern, device, target.name);
  }
  if (device != "gpu" && !target.name.starts_with(device))
    fail("'{}' cannot be placed on '{}', since the target is {}", pattern, device, target.name);
  return true;
}

[[noreturn]] void refuse_unmatched(const std::string& pattern, const std::set<std::string>& names) {
  std::vector<std::string> shown;
  for (const std::string& name : names) {
    if (name.find(pattern) != std::string::npos) shown.push_back(name);
  }
  if (shown.empty()) shown.assign(names.begin(), names.end());
  shown.resize(std::min(shown.size(), kNamesShown));
  fail("the placement names '{}', which matches no node that computes anything{}", pattern,
       shown.empty() ? "" : fmt::format("; there are such as '{}'", fmt::join(shown, "', '")));
}

}  // namespace

Overrides::Overrides(const std::vector<std::pair<std::string, std::string>>& choices,
                     const Target& target, const Graph& graph) {
  if (choices.empty()) return;
  std::set<std::string> names;
  collect_names(graph, names);
  for (const auto& [pattern, device] : choices) {
    const Rule& rule = rules_.emplace_back(Rule{pattern, names_the_gpu(pattern, device, target)});
    const auto is_match = [&](const std::string& name) { return matches(rule.pattern, name); };
    // A star says where everything goes, even if that is nothing.
    if (pattern != "*" && std::ranges::none_of(names, is_match)) refuse_unmatched(pattern, names);
  }
}

const Overrides::Rule* Overrides::find(const Node& node, const Rule* inherited) const {
  for (const Rule& rule : std::views::reverse(rules_)) {
    const auto is_match = [&](const std::string& name) { return matches(rule.pattern, name); };
    if (&rule == inherited || rule.pattern == "*" || std::ranges::any_of(node.sources, is_match))
      return &rule;
  }
  return nullptr;
}

}  // namespace ferrule
