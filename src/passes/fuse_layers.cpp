#include "passes/fuse_layers.hpp"

#include <algorithm>

#include "passes/decoded_weights.hpp"

namespace ferrule {
namespace {

constexpr int kMaxStageNodes = 48;
/// The casts, offsets, scales and views that a reader repeats for each element that it reads.
constexpr int kMaxWideningSteps = 8;

/// How many operations a map has, if they only convert, shift and scale.
std::optional<int> count_linear_steps(const Map& map) {
  int steps = 0;
  bool is_linear = true;
  for_each_node(map.body, [&](const Expr& node) {
    if (node.as<Op>() == nullptr) return;
    ++steps;
    is_linear = is_linear &&
                (node.is(Op::Cast) || node.is(Op::Add) || node.is(Op::Sub) || node.is(Op::Mul));
  });
  return is_linear ? std::optional(steps) : std::nullopt;
}

/// Where a node's elements are asked for. Readers with one context ask for the same element, so
/// they share its expression.
struct Reader {
  int stage = 0;
  int context = 0;
  bool is_aligned = true;  ///< At the stage's own position, and outside its guards and its terms.
};

/// All the readers of a node, as one.
struct Readers {
  std::optional<Reader> only;
  bool are_many = false;

  /// Without a reader, notes one that reads elements more than once.
  void add(const std::optional<Reader>& reader) {
    are_many = are_many || !reader || (only && only->context != reader->context);
    only = are_many ? std::nullopt : reader;
  }
};

class LayerFuser {
 public:
  explicit LayerFuser(const Graph& graph)
      : graph_(graph),
        live_(live_nodes(graph)),
        pinned_(graph.size()),
        is_repeatable_(find_decoded_weights(graph)),
        follows_anchor_(graph.size()),
        readers_(graph.size()) {}

  Fusion run() {
    pin();
    find_repeatable();
    Fusion fusion{std::vector(graph_.size(), Placement::Stored)};
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (!live_[id] || graph_[id].is<Input>() || graph_[id].is<Constant>()) continue;
      const bool is_inline = !pinned_[id] && (is_repeatable_[id] || joins_reader(id));
      if (is_inline) fusion.placements[id] = Placement::Inline;
      if (!is_inline) fusion.groups.push_back({id});
      read_operands(id, is_inline ? readers_[id].only : start_stage(id));
    }
    std::ranges::reverse(fusion.groups);
    return fusion;
  }

 private:
  struct Stage {
    int nodes = 1;
    bool has_anchor = false;
  };

  /// Of a node that is a few cheap steps from a narrow tensor.
  struct Widening {
    int element_bytes = 0;
    int steps = 0;
  };

  void pin() {
    for (const Graph::Output& output : graph_.outputs()) pinned_[output.node] = true;
    for (NodeId id = graph_.size(); id-- > 0;) {
      const Node& node = graph_[id];
      if (!live_[id]) continue;
      if (node.is<Concat>() || is_sequential(node)) pinned_[id] = true;
      for (const NodeId operand : node.operands) {
        // A view of a view is one that could not be composed. A stored reshape is free, given its
        // source.
        const bool is_chained =
            node.is<View>() && graph_[operand].is<View>() && !is_repeatable_[id];
        if (is_sequential(node) || is_chained || (pinned_[id] && is_reshape(graph_, id)))
          pinned_[operand] = true;
      }
    }
  }

  void find_repeatable() {
    std::vector<Widening> widenings(graph_.size());
    std::vector<bool> is_constant(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      std::vector<NodeId> sources = node.operands;
      std::erase_if(sources, [&](NodeId operand) { return is_constant[operand]; });
      const auto* map = node.as<Map>();
      const bool is_view = node.is<View>();
      is_constant[id] = node.is<Constant>() || (sources.empty() && (map != nullptr || is_view));
      const std::optional<int> steps = map != nullptr ? count_linear_steps(*map) : std::nullopt;

      widenings[id] = {size_of(node.type.dtype)};
      if (!pinned_[id] && sources.size() == 1 && (steps || is_view)) {
        const Widening widening{widenings[sources[0]].element_bytes,
                                widenings[sources[0]].steps + std::max(steps.value_or(1), 1)};
        if (widening.element_bytes <= std::min(size_of(node.type.dtype), 2) &&
            widening.steps <= kMaxWideningSteps)
          widenings[id] = widening;
      }
      if (is_view || widenings[id].steps > 0 || is_generator(node)) is_repeatable_[id] = true;
      follows_anchor_[id] =
          is_anchor(node) || (!is_view && std::ranges::any_of(sources, [&](NodeId operand) {
            return follows_anchor_[operand] && !pinned_[operand];
          }));
    }
  }

  /// An epilogue that its anchor cannot follow into the reader's stage stays with the anchor.
  bool joins_reader(NodeId id) {
    const std::optional<Reader>& reader = readers_[id].only;
    if (!reader) return false;
    Stage& stage = stages_[reader->stage];
    const bool takes_anchor = reader->is_aligned && !stage.has_anchor;
    if (stage.nodes >= kMaxStageNodes || (follows_anchor_[id] && !takes_anchor)) return false;
    ++stage.nodes;
    stage.has_anchor = stage.has_anchor || is_anchor(graph_[id]);
    return true;
  }

  Reader start_stage(NodeId id) {
    stages_.push_back({.has_anchor = is_anchor(graph_[id])});
    return {static_cast<int>(stages_.size()) - 1, contexts_++};
  }

  bool reads_once(const Node& node) const {
    return (node.is<Reduce>() || node.is<View>()) &&
           always_at_most(product(domain_of(node)), product(graph_[node.operands[0]].type.shape));
  }

  void read_operands(NodeId id, const std::optional<Reader>& reader) {
    const Node& node = graph_[id];
    for (size_t position = 0; position < node.operands.size(); ++position) {
      Readers& readers = readers_[node.operands[position]];
      if (node.is<Concat>()) {
        readers.add(start_stage(id));
      } else if (node.is<Map>() || (node.is<Gather>() && position > 0)) {
        readers.add(reader);
      } else if (reader && reads_once(node)) {
        readers.add(Reader{reader->stage, contexts_++, false});
      } else {
        readers.add(std::nullopt);
      }
    }
  }

  const Graph& graph_;
  std::vector<bool> live_;
  std::vector<bool> pinned_;
  std::vector<bool> is_repeatable_;  ///< Cheap enough to be inlined in any number of readers.
  std::vector<bool> follows_anchor_;
  std::vector<Readers> readers_;
  std::vector<Stage> stages_;
  int contexts_ = 0;
};

}  // namespace

Fusion fuse_layers(const Graph& graph) { return LayerFuser(graph).run(); }

}  // namespace ferrule
