#include "passes/shape_for_layers.hpp"

#include <algorithm>

#include "passes/rewrite.hpp"

namespace ferrule {
namespace {

constexpr ptrdiff_t kMaxParts = 16;
constexpr int kMaxEpilogueNodes = 16;

bool follows_contraction(Value x) {
  for (int step = 0; step < kMaxEpilogueNodes && x.node().is<Map>() && !x.node().operands.empty();
       ++step)
    x = x.operand(0);
  return x.node().is<Contract>();
}

/// An axis of a view, in terms of the axes of its source, wherever the view reads that.
std::optional<Sym> invert(const Sym& axis, const Indices& indices, const Shape& source) {
  const Sym& extent = axis.atom()->extent();
  for (int position = 0; position < indices.size(); ++position) {
    const Sym own = Sym::axis(position, source[position]);
    if (indices[position] % extent == axis) return own % extent;
    const Sym run = source[position] / extent;
    if (run != 0 && run * extent == source[position] && indices[position] / run == axis)
      return own / run;
  }
  return std::nullopt;
}

/// A broadcast constant beside a view, as it would stand beside the view's source.
std::optional<Value> beside_source(Value operand, Value viewed) {
  const auto* broadcast = operand.node().as<View>();
  if (broadcast == nullptr || !broadcast->access.guards.empty() ||
      !operand.operand(0).node().is<Constant>())
    return std::nullopt;
  const Shape& source = viewed.operand(0).shape();
  Indices axes = axes_of(viewed.shape());
  for (Sym& axis : axes) {
    const std::optional<Sym> inverse =
        broadcast->access.depends_on(axis)
            ? invert(axis, viewed.node().as<View>()->access.indices, source)
            : Sym(0);
    if (!inverse) return std::nullopt;
    axis = *inverse;
  }
  return view(operand.operand(0), source, substitute(broadcast->access.indices, axes_to(axes)));
}

std::optional<Value> map_first(const Rewrite& step) {
  const Value viewed = step.operands.front();
  const auto* rule = viewed.node().as<View>();
  if (rule == nullptr || !rule->access.guards.empty()) return std::nullopt;
  const Value source = viewed.operand(0);
  const int64_t before = product(source.shape()).value();
  const int64_t after = product(viewed.shape()).value();
  const auto has_index = [&](const Sym& axis) {
    return depends_on(step.node.as<Map>()->body, axis);
  };
  if (size_of(source.dtype()) < 4 || !follows_contraction(source) || after > before ||
      after * 2 < before || std::ranges::any_of(axes_of(viewed.shape()), has_index))
    return std::nullopt;

  std::vector<Value> operands;
  for (const Value operand : step.operands) {
    const std::optional<Value> moved = operand == viewed ? source : beside_source(operand, viewed);
    if (!moved) return std::nullopt;
    operands.push_back(*moved);
  }
  const Value mapped =
      step.graph.add(step.node.primitive, operands, {step.node.type.dtype, source.shape()});
  return view(mapped, viewed.shape(), rule->access.indices);
}

}  // namespace

Graph narrow_before_views(const Graph& graph) {
  const std::vector<std::vector<NodeId>> users = users_of(graph);
  return rewrite(graph, [&](const Rewrite& step) {
    const bool is_only_user =
        step.node.is<Map>() && !step.operands.empty() && users[step.node.operands[0]].size() == 1;
    const std::optional<Value> moved = is_only_user ? map_first(step) : std::nullopt;
    if (moved) return *moved;
    const auto* rule = step.node.as<View>();
    return rule != nullptr
               ? composed_view(step.operands[0], step.node.type.shape, rule->access, rule->fill)
               : step.keep();
  });
}

Graph split_concatenations(const Graph& graph) {
  return rewrite(graph, [](const Rewrite& step) {
    const auto* rule = step.node.as<Concat>();
    if (rule == nullptr || std::ssize(step.operands) <= kMaxParts) return step.keep();
    return concat_in_tree(step.operands, rule->axis, kMaxParts);
  });
}

}  // namespace ferrule
