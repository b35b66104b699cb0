#include "import/onnx/survey.hpp"

#include <algorithm>
#include <deque>
#include <optional>
#include <vector>

#include "import/onnx/census.hpp"
#include "support/error.hpp"

namespace ferrule::onnx {
namespace {

/// Visits nodes and those of their subgraphs, with how deeply each is nested among them.
template <class Visit>
void for_each_node(const std::vector<NodeRecord>& nodes, const Visit& visit, int depth = 0) {
  for (const NodeRecord& node : nodes) {
    visit(node, depth);
    for (const GraphRecord* graph : subgraphs_of(node))
      for_each_node(graph->nodes, visit, depth + 1);
  }
}

/// Each copy of a node has its own name and lists, and this bounds them all.
constexpr size_t kMaxExpandedBytes = size_t{1} << 28;

/// Tensors are shared among the copies, and a subgraph's nodes are counted themselves.
size_t bytes_of(const Attribute& attribute) {
  return std::visit(
      [](const auto& value) -> size_t {
        if constexpr (requires { value.front(); }) return value.size() * sizeof(value.front());
        return 0;
      },
      attribute);
}

size_t bytes_of(const Attributes& attributes) {
  size_t bytes = 0;
  for (const auto& [name, attribute] : attributes) bytes += bytes_of(attribute);
  return bytes;
}

class Surveyor {
 public:
  Surveyor(const Model& model, std::function<bool(const OperatorName&)> is_opaque)
      : model_(model), is_opaque_(std::move(is_opaque)) {}

  std::map<OperatorName, OperatorUse> run() {
    measure(model_.body, 0);
    // Callers come before the functions that they call, so each count is final when it is read.
    std::map<const Body*, size_t> calls{{&model_.body, 1}};
    std::map<OperatorName, OperatorUse> uses;
    for (const Body* body : callers_first_) {
      for_each_node(body->nodes, [&](const NodeRecord& node, int) {
        if (const Body* callee = callee_of(node)) {
          calls[callee] += calls[body];
        } else {
          uses.try_emplace(node.op, OperatorUse{0, node.name}).first->second.count += calls[body];
        }
      });
    }
    return uses;
  }

 private:
  struct Expansion {
    size_t nodes = 0;  // Those that come from calls.
    int depth = 0;
    size_t own_nodes = 0;
    size_t bytes = 0;  // Of the nodes that come from calls.
    size_t own_bytes = 0;
  };

  const Body* callee_of(const NodeRecord& node) const {
    if (is_opaque_ && is_opaque_(node.op)) return nullptr;
    const auto found = model_.functions.find(node.op);
    return found == model_.functions.end() ? nullptr : &found->second.body;
  }

  static void check_depth(int depth) {
    if (depth > kMaxNesting)
      fail("the model's functions and subgraphs nest more than {} deep", kMaxNesting);
  }

  Expansion measure(const Body& body, int depth) {
    check_depth(depth);
    measured_[&body] = std::nullopt;
    Expansion total;
    for_each_node(body.nodes, [&](const NodeRecord& node, int nesting) {
      const size_t bytes = node.name.size() + bytes_of(node.attributes);
      ++total.own_nodes;
      total.own_bytes += bytes;
      total.depth = std::max(total.depth, nesting);
      check_depth(total.depth);
      const Body* callee = callee_of(node);
      if (callee == nullptr) return;
      const auto known = measured_.find(callee);
      if (known != measured_.end() && !known->second) {
        fail("the function '{}' calls itself", to_string(node.op));
      }
      const Expansion call =
          known != measured_.end() ? *known->second : measure(*callee, depth + nesting + 1);
      // Each of those nodes has the call's name before its own, and may refer to its attributes.
      const size_t handed_down = bytes + bytes_of(model_.functions.at(node.op).defaults);
      total.nodes += call.nodes + call.own_nodes;
      total.bytes += call.bytes + call.own_bytes + handed_down * (call.nodes + call.own_nodes);
      total.depth = std::max(total.depth, call.depth + nesting + 1);
      check_depth(total.depth);
      if (total.nodes > kMaxNodes) {
        fail("the model's functions expand to more than {} nodes", kMaxNodes);
      }
      if (total.bytes > kMaxExpandedBytes) {
        fail("the model's functions expand to more than {} bytes of names and attributes",
             kMaxExpandedBytes);
      }
    });
    measured_[&body] = total;
    callers_first_.push_front(&body);
    return total;
  }

  const Model& model_;
  std::function<bool(const OperatorName&)> is_opaque_;
  /// An entry is empty while its body is being measured.
  std::map<const Body*, std::optional<Expansion>> measured_;
  std::deque<const Body*> callers_first_;
};

}  // namespace

std::map<OperatorName, OperatorUse> survey(
    const Model& model, const std::function<bool(const OperatorName&)>& is_opaque) {
  return Surveyor(model, is_opaque).run();
}

}  // namespace ferrule::onnx
