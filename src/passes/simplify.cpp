// Local rules, one for each primitive. A rule sees its operands already simplified, so one sweep
// applies them along a chain.
#include <algorithm>

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "support/overloaded.hpp"

namespace ferrule {
namespace {

/// A map that only generates its elements joins its users while it is this small.
constexpr int kMaxGeneratorNodes = 8;
/// A longer concatenation becomes a tree, so that no kernel has thousands of arguments and loops.
constexpr ptrdiff_t kMaxParts = 64;

const Expr* small_generator(Value x) {
  if (!is_generator(x.node())) return nullptr;
  const Expr& body = x.node().as<Map>()->body;
  int nodes = 0;
  for_each_node(body, [&](const Expr&) { ++nodes; });
  return nodes <= kMaxGeneratorNodes ? &body : nullptr;
}

/// The axes along which a map's elements can differ.
std::vector<int> varying_axes(const Expr& body, const std::vector<Value>& operands,
                              const Shape& shape) {
  std::vector<int> varying;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Sym index = Sym::axis(axis, shape[axis]);
    const auto varies = [&](Value operand) {
      const auto* view = operand.node().as<View>();
      return view == nullptr || view->access.depends_on(index);
    };
    if (shape[axis] == 1 || depends_on(body, index) || std::ranges::any_of(operands, varies))
      varying.push_back(axis);
  }
  return varying;
}

Value simplify_map(const Rewrite& step, const Map& map) {
  const Expr inlined = transform(map.body, [&](const Expr& node) {
    const auto* read = node.as<expr::Operand>();
    const Expr* generator =
        read != nullptr ? small_generator(step.operands[read->position]) : nullptr;
    return generator != nullptr ? *generator : node;
  });
  std::vector<Value> operands;
  const Expr body = transform(inlined, [&](const Expr& node) {
    const auto* read = node.as<expr::Operand>();
    if (read == nullptr) return node;
    const Value operand = step.operands[read->position];
    const auto position = std::ranges::find(operands, operand) - operands.begin();
    if (position == operands.size()) operands.push_back(operand);
    return Expr::operand(static_cast<int>(position), node.dtype());
  });
  if (body.as<expr::Operand>() != nullptr) return operands.front();

  const Shape& shape = step.node.type.shape;
  const AxisChoice varying(shape, varying_axes(body, operands, shape));
  if (operands.empty() || varying.shape == shape)
    return step.graph.add(Map{body}, operands, step.node.type);
  return varying.restore(
      reindexed_map(step.graph, Map{body}, operands, varying.shape, varying.indices));
}

Value simplify_concat(const Rewrite& step, const Concat& rule) {
  std::vector<Value> parts = step.operands;
  std::erase_if(parts, [](Value part) { return is_empty(part.shape()); });
  return concat_in_tree(std::move(parts), rule.axis, kMaxParts);
}

Value simplify_reduce(const Rewrite& step, const Reduce& reduce) {
  const Scalar identity = identity_of(reduce.op, step.node.type.dtype);
  const Value x = step.operands[0];
  if (is_empty(reduce.extents) || is_empty(x.shape()))
    return generate(step.graph, step.node.type.shape, identity);
  if (product(reduce.extents) == 1)
    return composed_view(x, step.node.type.shape, reduce.access, identity);
  return step.keep();
}

Value simplify_node(const Rewrite& step) {
  const Shape& shape = step.node.type.shape;
  if (is_control(step.node) || is_external(step.node) || step.node.is<Overwrite>())
    return step.keep();
  if (is_empty(shape)) return zeros(step.graph, step.node.type.dtype, shape);
  return match(
      step.node.primitive,
      [&](const Constant& constant) {
        return constant.value.size() == 1 ? generate(step.graph, shape, element(constant.value, 0))
                                          : step.keep();
      },
      [&](const Map& map) { return simplify_map(step, map); },
      [&](const View& view) {
        return composed_view(step.operands[0], shape, view.access, view.fill);
      },
      [&](const Concat& concat) { return simplify_concat(step, concat); },
      [&](const Reduce& reduce) { return simplify_reduce(step, reduce); },
      [&](const Contract& contract) {
        const bool no_terms = is_empty(contract.extents) || is_empty(step.operands[0].shape()) ||
                              is_empty(step.operands[1].shape());
        return no_terms ? zeros(step.graph, step.node.type.dtype, shape) : step.keep();
      },
      [&](const auto&) { return step.keep(); });
}

}  // namespace

Graph simplify(const Graph& graph) { return rewrite(graph, simplify_node); }

}  // namespace ferrule
