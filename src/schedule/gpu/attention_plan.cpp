// Finds attention among a kernel's stages.
#include <algorithm>
#include <map>

#include "schedule/gpu/attention.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::gpu {
namespace {

constexpr int kThreads = 128;

class Matcher {
 public:
  Matcher(const Kernel& kernel, size_t stage, const Product& result)
      : kernel_(kernel), stage_(stage), result_(result), key_(result.terms.front()) {}

  std::optional<Attention> run() {
    const Stage& last = kernel_.stages[stage_];
    const int sweep = visit(result_.left);
    if (!scores_) return std::nullopt;
    visit(with_reduction(last, last.value.like(0)));
    const std::optional<Product> factors = match_product(
        scores_->definition.value, joined(joined(result_.batch, result_.rows), {key_}));
    const auto is_unfit = [&](const Attention::Part& total) {
      return total.sweep > sweep || Sum(total.definition).node.dtype() != DType::F32;
    };
    if (!is_regular_ || !factors || factors->rows != result_.rows ||
        factors->columns != Indices{key_} || factors->dtype() != DType::F32 ||
        std::ranges::any_of(totals_, is_unfit) || is_read_elsewhere())
      return std::nullopt;
    return Attention{stage_, result_, *scores_, *factors, totals_, sweep + 1};
  }

 private:
  /// Brings in the local stages that a value reads, and returns the first sweep that can compute
  /// it.
  int visit(const Expr& value) {
    int sweep = 0;
    for (const expr::Read& read : reads_in(value)) {
      const std::optional<size_t> stage = stage_of_local(kernel_, read.buffer);
      if (!stage) continue;
      const auto [known, is_new] = places_.try_emplace(read.buffer, read.indices);
      is_regular_ = is_regular_ && known->second == read.indices;
      if (is_new) bring_in(*stage, read);
      const auto total = std::ranges::find(totals_, *stage, &Attention::Part::stage);
      if (total != totals_.end()) sweep = std::max(sweep, total->sweep + 1);
    }
    return sweep;
  }

  void bring_in(size_t position, const expr::Read& read) {
    Stage stage = kernel_.stages[position];
    const Access access{read.indices, {}};
    const auto varies = [&](const Sym& leaf) { return access.depends_on(leaf); };
    if (!reduction_of(stage) || std::ranges::any_of(result_.columns, varies)) {
      is_regular_ = false;
    } else if (varies(key_)) {
      is_regular_ = is_regular_ && !scores_;
      stage.value = substitute(stage.value, axes_to(read.indices));
      scores_ = {position, stage};
    } else if (const Indices variables = Sum(stage).variables;
               extents_of_leaves(variables) == extents_of_leaves({key_})) {
      stage.value = substitute(stage.value, leaves_to(joined(axes_of(stage.domain), variables),
                                                      joined(read.indices, {key_})));
      const int sweep = std::max(visit(Sum(stage).term),
                                 visit(with_reduction(stage, Sum(stage).node.like(0))) - 1);
      totals_.push_back({position, stage, sweep});
    } else {
      is_regular_ = false;
    }
  }

  /// Whether anything wants these stages in memory, or reads them where a guard may be protecting
  /// them.
  bool is_read_elsewhere() const {
    const auto reads_part = [&](const Expr& value) {
      return std::ranges::any_of(
          reads_in(value), [&](const expr::Read& read) { return places_.contains(read.buffer); });
    };
    bool is_read = reads_part(result_.right) || reads_part(scores_.value().definition.value);
    for (size_t stage = 0; stage < kernel_.stages.size(); ++stage) {
      const Stage& other = kernel_.stages[stage];
      if (stage != stage_ && !places_.contains(other.buffer))
        is_read = is_read || reads_part(other.value);
    }
    for (const auto& [buffer, indices] : places_)
      is_read =
          is_read || !Access::bounded(indices, kernel_.buffers[buffer].type.shape).guards.empty();
    return is_read;
  }

  const Kernel& kernel_;
  size_t stage_;
  const Product& result_;
  Sym key_;
  std::map<int, Indices> places_;  ///< The one place at which each local buffer is read.
  std::optional<Attention::Part> scores_;
  std::vector<Attention::Part> totals_;
  bool is_regular_ = true;
};

/// A row's threads are within one warp.
TileShape shape_for(const Planning& planning, const Product& result) {
  const int64_t width = typical(extents_of_leaves(result.columns));
  const int columns = width <= 32 ? 32 : (width <= 64 ? 64 : 128);
  const int column_workers = columns == 32 ? 8 : 16;
  const int row_workers = kThreads / column_workers;
  const int64_t blocks =
      typical(extents_of_leaves(result.batch)) *
      ceil_div(typical(extents_of_leaves(result.rows)), row_workers * int64_t{4});
  return {row_workers * (blocks >= planning.gpu.processors ? 4 : 2), columns, row_workers,
          column_workers};
}

}  // namespace

std::optional<Attention> match_attention(const Planning& planning, size_t stage) {
  const std::optional<Product> result = match_product(planning.kernel.stages[stage]);
  if (!result || result->terms.size() != 1 || result->dtype() != DType::F32) return std::nullopt;
  std::optional<Attention> plan = Matcher(planning.kernel, stage, *result).run();
  if (plan) plan->shape = shape_for(planning, *result);
  return plan;
}

}  // namespace ferrule::gpu
