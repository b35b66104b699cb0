#include "passes/fuse.hpp"

#include <algorithm>
#include <map>

#include "graph/print.hpp"
#include "passes/decoded_weights.hpp"

namespace ferrule {
namespace {

// Limits that keep a kernel's code, and the time to compile it, in proportion.
constexpr int kMaxStageNodes = 48;
constexpr int kMaxLocalStages = 12;
constexpr int kMaxKernelOutputs = 16;
constexpr size_t kMaxChosenParts = 4;
constexpr int kMaxLinks = 2;

/// A contraction with more terms than this takes far longer than storing its result does.
constexpr int64_t kMaxLinkTerms = 256;

/// How a node that is not an inlined view reads an operand.
enum class Reading : uint8_t {
  Aligned,   ///< At its own position, with no view between.
  Once,      ///< No element more than once.
  Repeated,  ///< Through a broadcast, an overlapping window or a lookup.
  Factor,    ///< As an operand of a contraction.
};

struct Use {
  NodeId user;
  Reading reading;
};

/// One expression: a node that has a loop nest to itself, and the nodes inlined in it.
struct Stage {
  int nodes = 1;
  std::optional<NodeId> anchor;  ///< Its reduction or contraction.
};

/// Whether a node is a pooling or a depthwise convolution, with its channels last.
bool is_channelwise_window(const Node& node) {
  if (!is_anchor(node) || node.type.shape.empty()) return false;
  const Access& access = node.is<Reduce>() ? node.as<Reduce>()->access : node.as<Contract>()->left;
  return slides(access, node) && access.indices.back() == axes_of(node.type.shape).back();
}

bool is_matrix_product(const Node& node) {
  return node.is<Contract>() && !slides(node.as<Contract>()->left, node);
}

/// The nodes whose kernels write their operands into slices. A few parts that come straight from
/// the inputs, and go only to maps and reductions, are better chosen between as they are read.
std::vector<bool> find_assembled(const Graph& graph, const std::vector<bool>& live) {
  std::vector<bool> is_plain(graph.size());
  std::vector<bool> assembled(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool is_few =
        node.is<Concat>() && node.operands.size() <= kMaxChosenParts && is_static(node.type.shape);
    is_plain[id] =
        (is_few || node.is<Input>() || node.is<Constant>() || node.is<Map>() || node.is<View>()) &&
        std::ranges::all_of(node.operands, [&](NodeId operand) { return is_plain[operand]; });
    assembled[id] = node.is<Overwrite>() || (node.is<Concat>() && !is_plain[id]);
    if (!live[id] || node.is<Map>() || node.is<Reduce>()) continue;
    for (const NodeId operand : node.operands)
      assembled[operand] = graph[operand].is<Concat>() || assembled[operand];
  }
  for (const Graph::Output& output : graph.outputs())
    assembled[output.node] = graph[output.node].is<Concat>() || assembled[output.node];
  return assembled;
}

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph),
        live_(live_nodes(graph)),
        assembled_(find_assembled(graph, live_)),
        decoded_(find_decoded_weights(graph)),
        pinned_(graph.size()),
        uses_(graph.size()),
        placements_(graph.size(), Placement::Stored),
        stage_of_(identity_order(graph.size())),
        kernel_of_(stage_of_),
        stages_(graph.size()),
        local_stages_(graph.size()),
        links_(graph.size()) {}

  Fusion run() {
    pin();
    find_uses();
    for (NodeId id = graph_.size(); id-- > 0;) form_epilogue(id);
    for (NodeId id = graph_.size(); id-- > 0;) join_user(id);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].is<Extern>()) placements_[id] = Placement::Inline;
    }
    return {placements_, groups()};
  }

 private:
  /// Marks the nodes that must be stored, and inlines the views, generators and decoded weights
  /// that need not be.
  void pin() {
    for (const Graph::Output& output : graph_.outputs()) pinned_[output.node] = true;
    std::vector<bool> feeds_decoding(graph_.size());
    for (NodeId id = graph_.size(); id-- > 0;) {
      const Node& node = graph_[id];
      const bool may_inline = node.is<View>() || is_generator(node) || decoded_[id];
      // Decoding reads scales and zero points from memory, even those that were not folded.
      if (feeds_decoding[id] && !may_inline) pinned_[id] = true;
      if (decoded_[id] || (feeds_decoding[id] && node.is<View>())) {
        for (const NodeId operand : node.operands) feeds_decoding[operand] = true;
      }
      const bool stands_alone = is_control(node) || is_sequential(node) || is_external(node);
      if (!live_[id] || node.is<Input>() || node.is<Constant>() || assembled_[id] || stands_alone)
        pinned_[id] = true;
      for (const NodeId operand : node.operands)
        pinned_[operand] = pinned_[operand] || (live_[id] && stands_alone);
      // The partial results of a split reduction are what its threads hand over.
      if (live_[id] && node.is<Reduce>() && graph_[node.operands[0]].is<Reduce>())
        pinned_[node.operands[0]] = true;
      if (live_[id] && node.is<View>()) {
        // A view of a view is one that could not be composed. A stored reshape is free, given its
        // source.
        const NodeId source = node.operands[0];
        if ((graph_[source].is<View>() && !decoded_[id]) || (pinned_[id] && is_reshape(graph_, id)))
          pinned_[source] = true;
      }
      if (!pinned_[id] && may_inline) placements_[id] = Placement::Inline;
    }
  }

  bool is_at_most(const Shape& domain, NodeId source) const {
    return always_at_most(product(domain), product(graph_[source].type.shape));
  }

  /// Padding adds elements to a view, but repeats none.
  bool repeats_elements(NodeId view) const {
    const Node& node = graph_[view];
    return node.as<View>()->access.guards.empty() && !is_at_most(node.type.shape, node.operands[0]);
  }

  Reading reading_of(NodeId user, size_t position) const {
    const Node& node = graph_[user];
    if (node.is<Contract>()) return Reading::Factor;
    if (node.is<Concat>() && !assembled_[user]) return Reading::Once;
    if (node.is<Gather>()) return position == 0 ? Reading::Repeated : Reading::Once;
    if (node.is<View>()) return repeats_elements(user) ? Reading::Repeated : Reading::Once;
    if (const auto* reduce = node.as<Reduce>()) {
      // A last chunk of terms may hang over the end.
      const Shape domain = domain_of(node);
      const bool overhangs =
          is_static(domain) && reduce->access.guards.size() == 1 &&
          always_at_most(product(domain) * 7, product(graph_[node.operands[0]].type.shape) * 8);
      return overhangs || is_at_most(domain, node.operands[0]) ? Reading::Once : Reading::Repeated;
    }
    return Reading::Aligned;
  }

  void find_uses() {
    for (NodeId user = 0; user < graph_.size(); ++user) {
      if (!live_[user] || placements_[user] == Placement::Inline) continue;
      const std::vector<NodeId>& operands = graph_[user].operands;
      for (size_t position = 0; position < operands.size(); ++position) {
        NodeId operand = operands[position];
        Reading reading = reading_of(user, position);
        if (graph_[operand].is<View>() && placements_[operand] == Placement::Inline) {
          reading = std::max(reading, reading_of(operand, 0));
          operand = graph_[operand].operands[0];
        }
        uses_[operand].push_back({user, reading});
      }
    }
  }

  bool is_free(NodeId id) const { return !pinned_[id] && placements_[id] == Placement::Stored; }

  /// Inlines a node whose users are all maps of one stage, or which is a part of a concatenation.
  void form_epilogue(NodeId id) {
    if (is_anchor(graph_[id])) stages_[id].anchor = id;
    if (!is_free(id)) return;
    const std::vector<Use>& uses = uses_[id];
    const NodeId stage = stage_of_[uses.front().user];
    if (!std::ranges::all_of(uses, [&](const Use& use) {
          return use.reading == Reading::Aligned && stage_of_[use.user] == stage;
        }))
      return;
    if (assembled_[stage]) {
      if (uses.size() == 1) placements_[id] = Placement::Inline;
    } else if (!stages_[id].anchor || !stages_[stage].anchor) {
      absorb(id, stage);
    }
  }

  void absorb(NodeId id, NodeId stage) {
    Stage& into = stages_[stage];
    if (into.nodes + stages_[id].nodes > kMaxStageNodes) return;
    into.nodes += stages_[id].nodes;
    if (stages_[id].anchor) into.anchor = stages_[id].anchor;
    stage_of_[id] = stage;
    placements_[id] = Placement::Inline;
  }

  /// Whether a stage reduces whole axes at most, so that a row of it needs only a row of its
  /// operands.
  bool is_light(NodeId stage) const {
    const std::optional<NodeId> anchor = stages_[stage].anchor;
    return !assembled_[stage] && (!anchor || reading_of(*anchor, 0) == Reading::Once);
  }

  /// Whether a node is a transpose that leaves the last axis alone, so that any stage can just as
  /// well write its rows in that order.
  bool reorders_rows(NodeId id) const {
    const auto* view = graph_[id].as<View>();
    const Indices axes = axes_of(graph_[id].type.shape);
    return view != nullptr && view->access.guards.empty() && !axes.empty() && axes.back() != 0 &&
           std::ranges::is_permutation(view->access.indices, axes) &&
           view->access.indices.back() == axes.back() &&
           product(graph_[id].type.shape) == product(graph_[graph_[id].operands[0]].type.shape);
  }

  /// Whether a contraction's stage is cheap, and the kernel that reads it needs only a part at a
  /// time: a strip of its channels for a window, or a band of its rows for a matrix product.
  bool is_link(NodeId stage, NodeId kernel) const {
    const std::optional<NodeId> anchor = stages_[stage].anchor;
    const Shape& shape = graph_[stage].type.shape;
    if (!anchor || !graph_[*anchor].is<Contract>() || shape.size() < 2 ||
        product(graph_[*anchor].as<Contract>()->extents).highest() > kMaxLinkTerms)
      return false;
    const std::vector<Use>& uses = uses_[stage];
    const NodeId user = uses.front().user;
    if (uses.size() == 1 &&
        (is_channelwise_window(graph_[user]) ||
         (is_channelwise_window(graph_[*anchor]) && is_matrix_product(graph_[user])))) {
      return graph_[user].operands[0] == stage && is_static({shape.begin() + 1, shape.end()});
    }
    // The scores of attention reach the second product through the stages of a softmax.
    const std::optional<NodeId> last = stages_[kernel].anchor;
    return last && is_batched_product(*anchor) && is_batched_product(*last) &&
           links_[kernel] == 0 && std::ranges::all_of(uses, [&](const Use& use) {
             return kernel_of_[use.user] == kernel && stage_of_[use.user] != kernel &&
                    is_light(stage_of_[use.user]);
           });
  }

  bool is_batched_product(NodeId id) const {
    const NodeId right = graph_[id].operands.back();
    return is_matrix_product(graph_[id]) && !graph_[right].is<Constant>() && !decoded_[right];
  }

  /// Whether `user` is in the stage of a product of activations, and `id` is not its right factor.
  bool takes_rows(NodeId user, NodeId id) const {
    const std::optional<NodeId> anchor = stages_[stage_of_[user]].anchor;
    return anchor && stage_of_[user] == kernel_of_[user] && is_batched_product(*anchor) &&
           (user != *anchor || (graph_[user].operands[0] == id && graph_[user].operands[1] != id));
  }

  /// Moves a stage that would be a kernel of its own into the kernel that uses it, where that pays.
  void join_user(NodeId id) {
    const std::vector<Use>& uses = uses_[id];
    if (uses.empty()) return;
    const NodeId user = uses.front().user;
    const NodeId kernel = kernel_of_[user];
    if (is_free(id)) {
      const bool single_map = uses.size() == 1 && !stages_[id].anchor;
      const auto can_stitch = [&](const Use& use) {
        return kernel_of_[use.user] == kernel &&
               (is_light(stage_of_[use.user]) || takes_rows(use.user, id));
      };
      const bool stitches = is_light(id) && std::ranges::all_of(uses, can_stitch);
      if ((single_map && uses.front().reading <= Reading::Once) ||
          (uses.size() == 1 && reorders_rows(user))) {
        absorb(id, stage_of_[user]);
      } else if (((single_map && uses.front().reading == Reading::Factor) || stitches) &&
                 local_stages_[kernel] < kMaxLocalStages) {
        placements_[id] = Placement::Local;
        ++local_stages_[kernel];
      } else if (links_[kernel] < kMaxLinks && is_link(id, kernel)) {
        placements_[id] = Placement::Local;
        ++links_[kernel];
      }
    }
    if (placements_[id] != Placement::Stored) {
      kernel_of_[id] = kernel;
      stage_of_[id] = stage_of_[stage_of_[id]];
    }
  }

  std::vector<std::vector<NodeId>> groups() const {
    std::vector<std::vector<NodeId>> groups;
    std::map<NodeId, size_t> copies_from;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (!live_[id] || placements_[id] != Placement::Stored || node.is<Input>() ||
          node.is<Constant>())
        continue;
      if (const auto* yield = node.as<Yield>(); yield != nullptr && yield->position > 0) {
        groups.back().push_back(id);
        continue;
      }
      // No copy moves above a node that may define or check its sizes.
      if (is_control(node)) copies_from.clear();
      if (node.is<View>() && !is_reshape(graph_, id)) {
        size_t& group = copies_from.try_emplace(node.operands[0], groups.size()).first->second;
        if (group < groups.size() && groups[group].size() < kMaxKernelOutputs) {
          groups[group].push_back(id);
          continue;
        }
        group = groups.size();
      }
      groups.push_back({id});
    }
    return groups;
  }

  const Graph& graph_;
  std::vector<bool> live_;
  std::vector<bool> assembled_;
  std::vector<bool> decoded_;
  std::vector<bool> pinned_;
  std::vector<std::vector<Use>> uses_;
  std::vector<Placement> placements_;
  // A stage and a kernel go by the node that is their result.
  std::vector<NodeId> stage_of_;
  std::vector<NodeId> kernel_of_;
  std::vector<Stage> stages_;
  std::vector<int> local_stages_;
  std::vector<int> links_;  ///< The local stages that are contractions.
};

}  // namespace

bool slides(const Access& access, const Node& node) {
  const auto rank = std::ssize(node.type.shape);
  return std::ranges::any_of(access.indices, [&](const Sym& index) {
    return any_leaf(index,
                    [&](const Atom& leaf) { return leaf.is_index() && leaf.number < rank; }) &&
           any_leaf(index,
                    [&](const Atom& leaf) { return leaf.is_index() && leaf.number >= rank; });
  });
}

Fusion fuse(const Graph& graph) {
  Fusion fusion = Fuser(graph).run();
  merge_groups(graph, fusion);
  return fusion;
}

std::string to_string(const Graph& graph, const Fusion& fusion) {
  std::vector<std::string> labels(graph.size(), "stored");
  for (size_t group = 0; group < fusion.groups.size(); ++group) {
    for (const NodeId id : fusion.groups[group]) labels[id] = fmt::format("kernel {}", group);
  }
  std::string text;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (fusion.placements[id] == Placement::Inline) labels[id] = "inline";
    if (fusion.placements[id] == Placement::Local) labels[id] = "local";
    text += fmt::format("{:<10} {}\n", labels[id], to_string(graph, id));
  }
  return text;
}

}  // namespace ferrule
