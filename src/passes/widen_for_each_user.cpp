#include <algorithm>

#include "passes/passes.hpp"
#include "passes/quantized_factor.hpp"
#include "passes/rewrite.hpp"

namespace ferrule {
namespace {

/// As many as dequantising takes: a cast, a zero point, another cast and a scale.
constexpr int kMaxSteps = 4;

/// Whether a node is one cheap operation on one tensor, with a result wider than a byte.
bool is_step(Value x) {
  const auto* map = x.node().as<Map>();
  if (map == nullptr || x.node().operands.size() != 1 || size_of(x.dtype()) == 1) return false;
  const Expr& body = map->body;
  const auto is_leaf = [](const Expr& argument) { return argument.arguments().empty(); };
  return (body.is(Op::Cast) || body.is(Op::Add) || body.is(Op::Sub) || body.is(Op::Mul)) &&
         std::ranges::all_of(body.arguments(), is_leaf);
}

/// A copy of the steps that lead to `x` from bytes. Nothing, if there are no such steps.
std::optional<Value> widen_again(Value x, int steps = kMaxSteps) {
  if (holds_steps(x.dtype()))
    return constant_viewed_by(x) == nullptr ? std::optional(x) : std::nullopt;
  if (steps == 0 || !is_step(x)) return std::nullopt;
  const std::optional<Value> operand = widen_again(x.operand(0), steps - 1);
  if (!operand) return std::nullopt;
  x.graph().set_sources(x.node().sources);
  return x.graph().add(x.node().primitive, {*operand}, x.type());
}

}  // namespace

Graph widen_for_each_user(const Graph& graph) {
  std::vector<bool> is_taken(graph.size());
  return rewrite(graph, [&](Rewrite step) {
    // These read their operands from memory, so one copy serves them all.
    if (is_control(step.node) || is_sequential(step.node) || is_external(step.node))
      return step.keep();
    for (size_t i = 0; i < step.operands.size(); ++i) {
      Value& operand = step.operands[i];
      if (is_taken[step.node.operands[i]]) operand = widen_again(operand).value_or(operand);
      is_taken[step.node.operands[i]] = true;
    }
    step.graph.set_sources(step.node.sources);
    return step.keep();
  });
}

}  // namespace ferrule
