// What the options demand of a model, and which executor can run it.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "graph/graph.hpp"

namespace ferrule {

/// Whether the ranks agree, and the extents that are fixed in both.
bool may_be_equal(const Shape& a, const Shape& b);

/// Whether the graph executor can run it.
bool is_static(const Graph& graph);
/// Fails unless it can, with the input that is the reason, or with the node and `advice`.
void require_static(const Graph& graph, std::string_view advice,
                    std::string_view runner = "the graph executor");

/// Fails unless each of these inputs can take the value of its output in the next run.
void check_state(const Graph& graph, const std::map<std::string, std::string>& state);

}  // namespace ferrule
