// With s, b and c constant along the axes that the weights w don't have:
//   (contract(x, w) + b) * s  is  contract(x, w * s) + b * s
//   (contract(x, w) + b) + c  is  contract(x, w) + (b + c)
// Where the weights are not plain floats, s stays outside the sum, and later scales join it.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "passes/decoded_weights.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace ferrule {
namespace {

/// A value of the new graph that is a contraction with constant weights, perhaps plus a bias.
struct Affine {
  Value sums;
  std::optional<Value> bias;
  bool has_plain_weights = true;
  std::optional<Value> scale;  ///< Of the sums, if the weights cannot take it.
  /// Whole sums stay exact, unless the first thing that happens to them is a scale.
  bool is_whole = false;

  Value value() const {
    if (scale && bias) return apply(Op::MulAdd, {sums, *scale, *bias});
    return scale ? sums * *scale : (bias ? sums + *bias : sums);
  }
};

/// A map of the form `operand op number`, where the number is known now.
struct Adjustment {
  Op op;
  int operand;
  Value number;
};

/// The constant or literal that `x` views, if it is one.
const Node* constant_behind(Value x) {
  const auto* view = x.node().as<View>();
  if (view != nullptr && !view->access.guards.empty()) return nullptr;
  const Node& node = view != nullptr ? x.operand(0).node() : x.node();
  return node.is<Constant>() || literal_of(node) != nullptr ? &node : nullptr;
}

/// Scaling by zero or infinity after a sum differs from scaling its terms, where those are not
/// finite or differ in sign. Zero is let through, since pruned batch norms have it and it can only
/// turn an overflow's NaN into 0.
bool is_safe_factor(const Node& constant, Op op) {
  const auto safe = [&](Scalar value) {
    return std::isfinite(op == Op::Div ? 1 / value.as_real() : value.as_real());
  };
  if (const Scalar* literal = literal_of(constant)) return safe(*literal);
  const Array& values = constant.as<Constant>()->value;
  for (int64_t i = 0; i < values.size(); ++i) {
    if (!safe(element(values, i))) return false;
  }
  return true;
}

std::optional<Adjustment> match_adjustment(const Rewrite& step) {
  const auto* map = step.node.as<Map>();
  const Op* op = map != nullptr ? map->body.as<Op>() : nullptr;
  if (op == nullptr || *op < Op::Add || *op > Op::Div || !is_float(step.node.type.dtype))
    return std::nullopt;
  const bool commutes = *op == Op::Add || *op == Op::Mul;
  for (int side = 0; side < (commutes ? 2 : 1); ++side) {
    const auto* operand = map->body.argument(side).as<expr::Operand>();
    const Expr& other = map->body.argument(1 - side);
    if (operand == nullptr) continue;
    if (other.as<Scalar>() != nullptr)
      return Adjustment{*op, operand->position, generate(step.graph, step.node.type.shape, other)};
    const auto* second = other.as<expr::Operand>();
    if (second != nullptr && constant_behind(step.operands[second->position]) != nullptr) {
      return Adjustment{*op, operand->position, step.operands[second->position]};
    }
  }
  return std::nullopt;
}

/// `number`, which has the contraction's shape, viewed with the shape of its weights. That is
/// possible if each axis along which it varies indexes the weights directly.
std::optional<Value> align_with_weights(Value number, Value sums) {
  const Indices& reads = sums.node().as<Contract>()->right.indices;
  const Shape& weights = sums.operand(1).shape();
  Indices indices;
  for (const Sym& axis : axes_of(sums.shape())) {
    const auto* view = number.node().as<View>();
    const bool varies =
        view != nullptr ? view->access.depends_on(axis) : axis != 0 && number.node().is<Constant>();
    const auto place = static_cast<int>(std::ranges::find(reads, axis) - reads.begin());
    if (varies && (place == reads.size() || weights[place] != axis.atom()->extent()))
      return std::nullopt;
    indices.push_back(varies ? Sym::axis(place, weights[place]) : 0);
  }
  return composed_view(number, weights, indices);
}

std::optional<Affine> adjust(const Rewrite& step, Affine affine, Op op, Value number) {
  if (std::exchange(affine.is_whole, false) && op != Op::Mul) return std::nullopt;
  if (op == Op::Add || op == Op::Sub) {
    const Value shift = op == Op::Add ? number : -number;
    affine.bias = affine.bias ? *affine.bias + shift : shift;
    return affine;
  }
  if (!is_safe_factor(*constant_behind(number), op)) return std::nullopt;
  if (affine.bias) affine.bias = apply(op, *affine.bias, number);
  if (!affine.has_plain_weights) {
    affine.scale = apply(op, affine.scale.value_or(scalar_like(number, 1)), number);
    return affine;
  }
  const std::optional<Value> scale = align_with_weights(number, affine.sums);
  if (!scale) return std::nullopt;
  const Node& sums = affine.sums.node();
  const Value weights = apply(op, affine.sums.operand(1), *scale);
  step.graph.set_sources(sums.sources);
  const Value scaled = step.graph.add(sums.primitive, {affine.sums.operand(0), weights}, sums.type);
  step.graph.set_sources(step.node.sources);
  return Affine{scaled, affine.bias};
}

/// For each node, whether it is a sum of products of steps, perhaps with others added.
std::vector<bool> find_integer_sums(const Graph& graph) {
  std::vector<bool> is_sum(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const auto* map = node.as<Map>();
    const bool adds = map != nullptr && (map->body.is(Op::Add) || map->body.is(Op::Sub));
    const bool multiplies = node.is<Contract>() && graph[node.operands[1]].type.dtype == DType::I8;
    is_sum[id] = node.type.dtype == DType::I32 &&
                 (multiplies || (adds && !node.operands.empty() && is_sum[node.operands.front()]));
  }
  return is_sum;
}

}  // namespace

Graph fold_scales(const Graph& graph) {
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  std::vector<bool> is_output(graph.size());
  for (const Graph::Output& output : graph.outputs()) is_output[output.node] = true;

  const std::vector<bool> decoded = find_decoded_weights(graph);
  const std::vector<bool> is_integer_sum = find_integer_sums(graph);
  const auto has_narrow_weights = [&](const Node& node) {
    if (node.is<Contract>()) return static_cast<bool>(decoded[node.operands[1]]);
    return node.is<Map>() && node.operands.size() == 1 && is_integer_sum[node.operands[0]] &&
           node.as<Map>()->body.is(Op::Cast);
  };

  // Only values with a single reader are listed, so that no contraction is computed twice.
  std::unordered_map<NodeId, Affine> affine;
  return rewrite(graph, [&](const Rewrite& step) {
    std::optional<Affine> result;
    if (step.node.is<Contract>() && step.operands[1].node().is<Constant>()) {
      result = Affine{step.keep()};
    } else if (has_narrow_weights(step.node)) {
      result =
          Affine{.sums = step.keep(), .has_plain_weights = false, .is_whole = step.node.is<Map>()};
    } else if (const std::optional<Adjustment> adjustment = match_adjustment(step)) {
      const auto found = affine.find(step.node.operands[adjustment->operand]);
      if (found != affine.end())
        result = adjust(step, found->second, adjustment->op, adjustment->number);
    }
    if (!result) return step.keep();
    if (users[step.id].size() == 1 && !is_output[step.id]) affine.emplace(step.id, *result);
    return result->value();
  });
}

}  // namespace ferrule
