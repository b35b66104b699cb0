#include "passes/decoded_weights.hpp"

#include <algorithm>

namespace ferrule {
namespace {

/// Smaller weights are decoded at compile time, which costs little space and saves time.
constexpr int64_t kLeastBytes = 8 << 10;
/// A byte holds at most this many weights. A constant with fewer bytes holds scales or zero points.
constexpr int64_t kMostInByte = 4;

/// Of a node that maps and views make from constants.
struct Origin {
  int64_t bytes = 0;  ///< Of the largest.
  int steps = 0;
};

int64_t count_of(const Node& node) { return product(node.type.shape).value(); }
int64_t bytes_of(const Node& node) { return count_of(node) * size_of(node.type.dtype); }

std::optional<Origin> origin_of(const Node& node, const std::vector<std::optional<Origin>>& known) {
  if (!is_static(node.type.shape)) return std::nullopt;
  if (node.is<Constant>()) return Origin{bytes_of(node)};
  if (!node.is<Map>() && !node.is<View>()) return std::nullopt;
  Origin origin;
  for (const NodeId operand : node.operands) {
    const std::optional<Origin>& source = known[operand];
    if (!source || source->steps >= kMaxDecodingSteps) return std::nullopt;
    origin = {std::max(origin.bytes, source->bytes), std::max(origin.steps, source->steps + 1)};
  }
  return origin;
}

/// Whether a node can compute an operand as it reads it. A region takes over what it captures.
bool can_decode(const Node& node, size_t position) {
  if (const auto* loop = node.as<Loop>()) return position > loop->carried;
  return node.is<Contract>() || (node.is<Gather>() && position == 0) ||
         (node.is<If>() && position > 0);
}

}  // namespace

std::vector<bool> find_decoded_weights(const Graph& graph) {
  std::vector<std::optional<Origin>> origins(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) origins[id] = origin_of(graph[id], origins);
  const auto is_widened = [&](NodeId id) {
    const std::optional<Origin>& origin = origins[id];
    return origin && origin->bytes >= kLeastBytes && bytes_of(graph[id]) > origin->bytes &&
           count_of(graph[id]) <= origin->bytes * kMostInByte;
  };

  // A node that anything else reads must be stored, and then all may as well read that.
  std::vector<bool> is_factor(graph.size());
  std::vector<bool> is_stored(graph.size());
  std::vector<bool> decoded(graph.size());
  for (const Graph::Output& output : graph.outputs()) is_stored[output.node] = true;
  const std::vector<bool> live = live_nodes(graph);
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!live[id]) continue;
    decoded[id] = is_factor[id] && !is_stored[id] && is_widened(id);
    const std::vector<NodeId>& operands = graph[id].operands;
    for (size_t position = 0; position < operands.size(); ++position)
      (decoded[id] || can_decode(graph[id], position) ? is_factor : is_stored)[operands[position]] =
          true;
  }
  return decoded;
}

}  // namespace ferrule
