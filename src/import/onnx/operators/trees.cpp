// Ensembles of decision trees. Every sample goes down every tree, a level at a time.
#include <algorithm>
#include <array>
#include <cmath>

#include "graph/control.hpp"
#include "graph/layers.hpp"
#include "graph/sequential.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// Trees of at most this depth are written out, and need no loop.
constexpr int64_t kMaxUnrolledDepth = 8;

/// How a feature may compare with a node's value. A node's test is the set that passes.
enum Outcome : uint8_t { kBelow = 1, kEqual = 2, kAbove = 4, kMissing = 8 };

/// By ONNX's number for the mode. The last is membership, which is a chain of tests of equality.
constexpr auto kTests = std::to_array<int>(
    {kBelow | kEqual, kBelow, kAbove | kEqual, kAbove, kEqual, kBelow | kAbove, kEqual});
constexpr int64_t kMembership = 6;

/// A leaf is a node that leads to itself. The leaves come first, so that they keep their numbers.
struct Forest {
  struct Branch {
    int64_t feature = 0;
    double value = 0;
    int64_t test = 0;
    int64_t if_true = 0;
    int64_t if_false = 0;
  };

  int64_t leaves = 0;
  std::vector<Branch> nodes;
  Extents roots;
};

std::vector<double> reals_of(const Node& node, std::string_view name) {
  const Array array = node.tensor(name);
  std::vector<double> values(array.size());
  for (int64_t i = 0; i < array.size(); ++i) values[i] = element(array, i).as_real();
  return values;
}

int64_t checked(int64_t value, int64_t count, std::string_view name) {
  if (value < 0 || value >= count) reject("'{}' has {}, but must be below {}", name, value, count);
  return value;
}

/// Makes each node that tests membership the first of a chain, with a node for each member.
void chain_members(const Node& node, const std::vector<double>& modes, Forest& forest) {
  std::vector<double> members;
  if (node.has("membership_values")) members = reals_of(node, "membership_values");
  auto member = members.begin();
  for (size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] != kMembership) continue;
    if (member == members.end()) reject("'membership_values' has too few sets");
    const size_t head = forest.leaves + i;
    Forest::Branch link = forest.nodes[head];
    forest.nodes[head].test &= kMissing;
    for (; member != members.end() && !std::isnan(*member); ++member) {
      link.value = *member;
      link.if_false = std::exchange(forest.nodes[head].if_false, std::ssize(forest.nodes));
      forest.nodes.push_back(link);
    }
    if (member != members.end()) ++member;
  }
}

Forest read_forest(const Node& node, int64_t leaves) {
  node.ignore({"nodes_hitrates"});
  const std::vector<double> modes = reals_of(node, "nodes_modes");
  const std::vector<double> splits = reals_of(node, "nodes_splits");
  const int64_t count = std::ssize(modes);
  require_length(splits.size(), count, "nodes_splits");
  const auto column = [&](const std::string& name) {
    Extents values = node.integers(name);
    require_length(values.size(), count, name);
    return values;
  };
  const auto children = [&](const std::string& side) {
    const std::string name = "nodes_" + side + "nodeids";
    const Extents are_leaves = column("nodes_" + side + "leafs");
    Extents ids = column(name);
    for (int64_t i = 0; i < count; ++i) {
      ids[i] = are_leaves[i] != 0 ? checked(ids[i], leaves, name)
                                  : leaves + checked(ids[i], count, name);
    }
    return ids;
  };
  const Extents features = column("nodes_featureids");
  const Extents if_true = children("true");
  const Extents if_false = children("false");
  const std::string tracks = "nodes_missing_value_tracks_true";
  const Extents passes_missing = node.has(tracks) ? column(tracks) : Extents(count);

  Forest forest{leaves};
  for (int64_t i = 0; i < leaves; ++i) forest.nodes.push_back({.if_true = i, .if_false = i});
  for (int64_t i = 0; i < count; ++i) {
    const int64_t mode = Scalar::real(DType::I64, modes[i]).as_integer();
    const int test = kTests.at(checked(mode, kTests.size(), "nodes_modes"));
    forest.nodes.push_back({checked(features[i], kMaxElements, "nodes_featureids"), splits[i],
                            test | (passes_missing[i] != 0 ? kMissing : 0), if_true[i],
                            if_false[i]});
  }
  chain_members(node, modes, forest);
  for (const int64_t root : node.integers("tree_roots"))
    forest.roots.push_back(leaves + checked(root, count, "tree_roots"));
  return forest;
}

/// The most steps from a node to a leaf. A node is visited once all its parents have been.
int64_t depth_of(const Forest& forest) {
  const auto branches = std::span(forest.nodes).subspan(forest.leaves);
  Extents parents(forest.nodes.size());
  for (const Forest::Branch& branch : branches) {
    for (const int64_t child : {branch.if_true, branch.if_false}) ++parents[child];
  }
  Extents level;
  for (int64_t i = forest.leaves; i < std::ssize(parents); ++i) {
    if (parents[i] == 0) level.push_back(i);
  }
  int64_t depth = 0;
  for (; !level.empty(); ++depth) {
    for (const int64_t i : std::exchange(level, {})) {
      for (const int64_t child : {forest.nodes[i].if_true, forest.nodes[i].if_false}) {
        if (--parents[child] == 0 && child >= forest.leaves) level.push_back(child);
      }
    }
  }
  if (std::ranges::any_of(parents, [](int64_t count) { return count > 0; }))
    reject("its trees have a cycle");
  return depth;
}

/// Moves `places`, which is [samples, trees], down by one level.
Value descend(const Forest& forest, Value x, Value places) {
  const auto look_up = [&]<class T>(T Forest::Branch::* field, DType dtype) {
    std::vector<T> values(forest.nodes.size());
    std::ranges::transform(forest.nodes, values.begin(), field);
    return take(cast(constant(x.graph(), Array::of(values)), dtype), places, 0);
  };
  const Value feature = take_along(x, look_up(&Forest::Branch::feature, DType::I64), 1);
  const Value value = look_up(&Forest::Branch::value, x.dtype());
  const Value test = look_up(&Forest::Branch::test, DType::I32);
  const Value outcome =
      where(less(feature, value), kBelow,
            where(less(value, feature), kAbove,
                  where(equal(feature, feature), kEqual, scalar_like(test, kMissing))));
  return where(equal(apply(Op::And, test, outcome), 0),
               look_up(&Forest::Branch::if_false, DType::I32),
               look_up(&Forest::Branch::if_true, DType::I32));
}

/// The leaf of each tree that each sample reaches.
Value leaves_reached(const Forest& forest, Value x) {
  const Shape shape{x.extent(0), std::ssize(forest.roots)};
  const Value roots = constant(x.graph(), Array::of(forest.roots));
  Value places = broadcast_to(cast(roots, DType::I32), shape);
  const int64_t depth = depth_of(forest);
  if (depth > kMaxUnrolledDepth) {
    const auto step = [&](Turn& turn) -> Next {
      return {{descend(forest, turn.capture(x), turn.carried[0])}};
    };
    return repeat(x.graph(), depth, {places}, step).carried[0];
  }
  for (int level = 0; level < depth; ++level) places = descend(forest, x, places);
  return places;
}

Value transformed(const Node& node, Value scores) {
  switch (const int64_t transform = node.integer("post_transform", 0)) {
    case 0: return scores;
    case 1: return softmax(scores, {1});
    case 2: return logistic(scores);
    default: reject("the post_transform {} is not supported", transform);
  }
}

Value tree_ensemble(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.float_input(0);
  require_rank(x, 2, "input");
  const int64_t targets = checked(node.integer("n_targets"), kMaxElements, "n_targets");
  const Extents ids = node.integers("leaf_targetids");
  for (const int64_t id : ids) checked(id, targets, "leaf_targetids");
  const Value weights = cast(constant(graph, node.tensor("leaf_weights")), x.dtype());
  const Value leaves = leaves_reached(read_forest(node, std::ssize(ids)), x);
  const Value votes = take(with_length(weights, ids.size(), "leaf_weights"), leaves, 0);
  const Value chosen = take(constant(graph, Array::of(ids)), leaves, 0);

  const int64_t aggregate = checked(node.integer("aggregate_function", 1), 4, "aggregate_function");
  const Op op = std::array{Op::Add, Op::Add, Op::Min, Op::Max}.at(aggregate);
  const Scalar none = identity_of(op, x.dtype());
  Value scores = put_along(generate(graph, {x.extent(0), targets}, none), chosen, votes, 1, op);
  if (op != Op::Add) scores = where(equal(scores, none.as_real()), 0, scores);
  return transformed(node, aggregate == 0 ? scores / size_like(x, leaves.extent(1)) : scores);
}

}  // namespace

Family tree_operators() { return {{"ai.onnx.ml.TreeEnsemble", tree_ensemble}}; }

}  // namespace ferrule::onnx
