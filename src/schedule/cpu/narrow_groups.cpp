#include "schedule/cpu/narrow_groups.hpp"

#include <algorithm>

#include "schedule/cpu/factors.hpp"

namespace ferrule::cpu {
namespace {

/// The most terms in a turn of the innermost loop.
constexpr int64_t kMaxTurn = 40;

/// The same stage with its last two axes as one.
Stage with_columns_joined(Stage stage) {
  const Sym width = stage.domain.back();
  stage.domain.pop_back();
  stage.domain.back() *= width;
  Indices axes = axes_of(stage.domain);
  axes.push_back(axes.back() % width);
  axes[axes.size() - 2] = axes[axes.size() - 2] / width;
  stage.position = substitute(stage.position, axes_to(axes));
  stage.value = substitute(stage.value, axes_to(axes));
  return stage;
}

/// The same value with some of its reduction's variables as one, which comes last.
Expr with_terms_joined(const Expr& value, const Indices& inner) {
  const Shape extents = extents_of_leaves(inner);
  const Sym term = Sym::variable("r", inner.front().atom()->number, product(extents));
  return transform(value, [&](const Expr& node) {
    const auto* reduction = node.as<expr::Reduction>();
    if (reduction == nullptr) return node;
    Indices variables = reduction->variables;
    for (const Sym& variable : inner) std::erase(variables, variable);
    return Expr(node.dtype(), expr::Reduction{Op::Add, joined(variables, {term})},
                {substitute(node.argument(0), leaves_to(inner, unflatten(term, extents)))});
  });
}

/// If each group reads as many channels as it has columns, the variable that runs over them. Then
/// comes the tap along the rows, if there is one.
Indices find_inner_terms(const Factors& factors) {
  const Shape& domain = factors.stage().domain;
  const Indices axes = axes_of(domain);
  const Indices& left = factors.left().indices;
  const Sym& group = axes[axes.size() - 2];
  const Sym channel = left.back() - group * domain.back();
  if (std::ranges::count(factors.variables(), channel) == 0 ||
      channel.atom()->extent() != domain.back() ||
      depends_on(Indices(left.begin(), left.end() - 1), group) || depends_on(left, axes.back()))
    return {};
  for (const Sym& tap : factors.variables()) {
    const auto is_window = [&](const Sym& index) {
      return depends_on(index, tap) && depends_on(index, axes[axes.size() - 3]);
    };
    if (std::ranges::any_of(left, is_window)) return {channel, tap};
  }
  return {channel};
}

}  // namespace

std::optional<PlannedStage> plan_narrow_groups(Kernel& kernel, const Stage& stage,
                                               const Target& target,
                                               std::vector<PackedWeight>& packed_weights) {
  const std::optional<Factors> original = Factors::match(kernel, stage);
  const Shape& domain = stage.domain;
  const int lanes = target.lanes(DType::F32);
  if (!original || domain.size() < 3 || !is_static({domain.begin() + 1, domain.end()}) ||
      stage.value.dtype() != DType::F32 || original->left().indices.empty() ||
      kernel.buffers[stage.buffer].role != Buffer::Role::Output ||
      kernel.buffers[original->right().buffer].role != Buffer::Role::Weight ||
      domain.back().value() >= lanes || lanes % domain.back().value() != 0)
    return std::nullopt;
  const Indices inner = find_inner_terms(*original);
  const int64_t turn = count_of(inner).highest();
  if (inner.empty() || turn > kMaxTurn) return std::nullopt;

  Stage merged = with_columns_joined(stage);
  merged.value = with_terms_joined(merged.value, inner);
  kernel.stages[original->place()] = merged;
  Factors factors = Factors::match(kernel, merged).value();
  Plan plan = plan_stage(kernel, merged, target);
  factors.pack_right(static_cast<int>(merged.domain.size()) - 1, {lanes}, packed_weights);

  // A row has its sum, and for each step of the window an input and a shuffle of that. The window
  // reaches a few rows further.
  constexpr int kSpareRegisters = 8;
  constexpr int64_t kLeastRows = 4;
  const Sym row = axes_of(merged.domain)[merged.domain.size() - 2];
  const Sym step = stride_of(kernel, factors.left(), row).value_or(0) /
                   kernel.buffers[factors.left().buffer].type.shape.back();
  plan.kind = "grouped";
  plan.rows = static_cast<int>(std::max(
      (target.vector_registers - kSpareRegisters) / (1 + 2 * std::max<int64_t>(estimate(step), 1)),
      kLeastRows));
  plan.vectors = 1;
  plan.unroll = static_cast<int>(turn);
  plan.row_by_row = false;
  return PlannedStage{merged.buffer, merged.position, plan};
}

}  // namespace ferrule::cpu
