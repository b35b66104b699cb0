// The user's choices of device for nodes of the source model.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graph/graph.hpp"
#include "support/target.hpp"

namespace ferrule {

class Overrides {
 public:
  struct Rule {
    std::string pattern;  ///< A node's name, or a pattern as a shell has them.
    bool is_gpu = false;
  };

  Overrides() = default;
  /// Takes pairs of a pattern and a device's name, and fails unless each names a node of the graph
  /// and a device of the target. The graph is as imported, since the passes drop nodes.
  Overrides(const std::vector<std::pair<std::string, std::string>>& choices, const Target& target,
            const Graph& graph);

  /// The last rule that matches a source of the node, or `inherited` if that is later. Null if
  /// there is neither.
  const Rule* find(const Node& node, const Rule* inherited = nullptr) const;

 private:
  std::vector<Rule> rules_;
};

}  // namespace ferrule
