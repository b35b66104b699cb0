// Plans for maps, reductions and windows. These are bound by memory, so they run in its order.
#include "schedule/cpu/plan.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "schedule/cpu/transpose.hpp"
#include "schedule/vectorizer.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::cpu {
namespace {

/// Enough independent sums to hide the latency of an addition on every current core.
constexpr int kAccumulators = 8;
/// A task is about this long, unless that would make more than kMaxTasks of them.
constexpr double kTaskCycles = 4'000;
constexpr double kMaxTasks = 256;
/// A task of several stages takes a whole row unless that makes it longer than this.
constexpr double kMaxTaskCycles = 4 * kTaskCycles;
/// Reductions of at most this many terms along their last variable are unrolled along it.
constexpr int64_t kMaxUnrolledTaps = 9;
constexpr double kOperationsPerCycle = 2;
/// A core cannot by itself overlap chains of this many operations, each waiting for the last.
constexpr int kLongChain = 16;

int64_t count_nodes(const Expr& value) {
  int64_t count = 0;
  for_each_node(value, [&](const Expr& node) { count += node.as<Scalar>() == nullptr ? 1 : 0; });
  return count;
}

int64_t at_unit_sizes(const Sym& count) {
  return substitute(count, [](const Atom&) { return Sym(1); }).value();
}

/// Takes whole axes from the innermost outwards, and a part of the first that is too long.
Shape choose_task(const Kernel& kernel, const Stage& stage, const Plan& plan,
                  const Target& target) {
  const double per_point = cycles_with_producers(kernel, stage, target);
  const double total = per_point * static_cast<double>(estimate(product(stage.domain)));
  if (total < kParallelCycles && is_static(stage.domain)) return stage.domain;

  // A task of several stages must stay in the cache from one to the next.
  const bool may_be_long =
      is_static(stage.domain) && (kernel.stages.size() == 1 || plan.kind == "window");
  Shape task(stage.domain.size(), 1);
  double wanted = std::max(kTaskCycles, may_be_long ? total / kMaxTasks : 0) / per_point;
  for (size_t axis = task.size(); axis-- > 0;) {
    const Sym& extent = stage.domain[axis];
    const auto length = static_cast<double>(std::max<int64_t>(estimate(extent), 1));
    // Rows and vectors are split between tasks only if nothing else can be. A free batch is
    // often 1, and free rows may be very many.
    const bool is_tiled =
        plan.lane_axis == axis || (plan.rows > 1 && std::ranges::count(plan.row_axes, axis) > 0);
    const Sym outer = product(std::span(stage.domain).first(axis));
    const int64_t others = plan.lane_axis == axis ? estimate(outer)
                           : extent.is_constant() ? at_unit_sizes(outer)
                                                  : 0;
    const bool fits = may_be_long || !extent.is_constant() || length * per_point <= kMaxTaskCycles;
    if ((extent.is_constant() && wanted >= length) || (is_tiled && others >= 4 && fits)) {
      task[axis] = extent;
      wanted /= length;
      continue;
    }
    int64_t unit = plan.lane_axis == axis ? plan.lanes * plan.vectors : (is_tiled ? plan.rows : 1);
    if (!is_tiled && !plan.streamed_outputs.empty()) {
      // Streamed stores must be aligned: to a vector if tasks can be that long, or else to 4 lanes.
      const int64_t inner = product(std::span(stage.domain).subspan(axis + 1)).value();
      const auto cycles = per_point * static_cast<double>(std::lcm(inner, plan.lanes));
      unit = std::lcm(inner, may_be_long || cycles <= kMaxTaskCycles ? plan.lanes : 4) / inner;
    }
    const auto size = static_cast<int64_t>(std::ceil(wanted));
    task[axis] =
        extent.is_constant() ? task_extent(extent.value(), size, unit) : round_up(size, unit);
    break;
  }
  return task;
}

void plan_map(Plan& plan, const Stage& stage, const Target& target) {
  plan.kind = count_nodes(stage.value) <= 2 ? "copy" : "map";
  plan.vectors = vectors_for_maps({&stage, 1}, target);
}

std::optional<RaggedChunks> find_ragged_chunks(const Stage& stage, const Expr& reduction) {
  const auto* guard = reduction.argument(0).as<expr::Guard>();
  const Indices& variables = reduction.as<expr::Reduction>()->variables;
  if (guard == nullptr || guard->conditions.size() != 1 || variables.empty()) return std::nullopt;
  const Sym& size = variables.front().atom()->extent();
  const Indices axes = axes_of(stage.domain);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Sym total = guard->conditions[0] + axes[axis] * size + variables.front() + 1;
    if (total.is_constant() && size.is_constant() && ceil_div(total, size) == stage.domain[axis])
      return RaggedChunks{axis, size.value(), total.value()};
  }
  return std::nullopt;
}

void plan_reduction(Plan& plan, const Kernel& kernel, const Stage& stage, const Expr& reduction,
                    const Target& target) {
  plan.kind = "reduce";
  const Indices& variables = reduction.as<expr::Reduction>()->variables;
  const std::optional<expr::Read> read = largest_read(kernel, reduction);
  if (variables.empty() || !read) return;
  const Indices axes = axes_of(stage.domain);
  const int64_t taps = estimate(variables.back().atom()->extent());

  const bool lanes_are_dense =
      plan.lane_axis && stride_of(kernel, *read, axes[*plan.lane_axis]) == Sym(1);
  const bool terms_are_dense = stride_of(kernel, *read, variables.back()) == Sym(1);
  const bool is_window = std::ranges::any_of(read->indices, [&](const Sym& index) {
    return depends_on(index, variables.back()) &&
           any_leaf(index, [](const Atom& leaf) { return leaf.kind == Atom::Kind::Axis; });
  });
  // Rows of a few terms are dealt out to the lanes as they are loaded.
  const bool rows_are_short = plan.lane_axis && taps <= kMaxNearbyVectors &&
                              stride_of(kernel, *read, axes[*plan.lane_axis]) == Sym(taps) &&
                              estimate(stage.domain[*plan.lane_axis]) > taps;
  if (!plan.lane_axis || (terms_are_dense && !lanes_are_dense && !rows_are_short &&
                          (!is_window || taps >= plan.lanes))) {
    plan.lane_axis.reset();
    plan.row_axes.clear();
    plan.vectors = estimate(terms_per_point(stage)) >= 8 * plan.lanes ? kAccumulators / 2 : 1;
    return;
  }

  if (taps <= kMaxUnrolledTaps && variables.back().atom()->extent().is_constant())
    plan.unroll = static_cast<int>(taps);
  // Loads of single elements bound the speed, so a larger tile would only add code for each of the
  // ways in which free extents can cut it short.
  if (!lanes_are_dense && !is_static(stage.domain)) return;
  // The chunks of a split reduction are long, and share no terms.
  const bool is_chunk = taps > kMaxUnrolledTaps && !plan.row_axes.empty() &&
                        stride_of(kernel, *read, axes[plan.row_axes[0]]) ==
                            stride_of(kernel, *read, variables.back()).value_or(0) * taps;
  if (is_window && !is_chunk && !plan.row_axes.empty()) {
    // Besides its sums, a row holds one input and perhaps one weight for each tap.
    plan.kind = "window";
    plan.rows =
        std::clamp(target.vector_registers - 2 * plan.unroll, kAccumulators / 2, kAccumulators);
    plan.row_by_row = true;
  } else {
    plan.vectors = rows_are_short ? 1 : (count_nodes(reduction) <= 8 ? kAccumulators : 2);
  }
}

/// The size of some expressions, without their literals.
struct Work {
  size_t nodes = 0;
  int longest_chain = 0;
};

Work work_of(std::span<const Stage> stages) {
  std::unordered_map<const void*, int> chains;  // The longest that ends at each node.
  int longest = 0;
  for (const Stage& stage : stages) {
    for_each_node(stage.value, [&](const Expr& node) {
      if (node.as<Scalar>() != nullptr) return;
      int before = 0;
      for (const Expr& argument : node.arguments()) {
        if (const auto found = chains.find(argument.identity()); found != chains.end())
          before = std::max(before, found->second);
      }
      longest = std::max(longest, chains[node.identity()] = before + 1);
    });
  }
  return {chains.size(), longest};
}

}  // namespace

std::optional<expr::Read> largest_read(const Kernel& kernel, const Expr& value) {
  const std::vector<expr::Read> reads = reads_in(value);
  if (reads.empty()) return std::nullopt;
  return *std::ranges::max_element(reads, {}, [&](const expr::Read& read) {
    return estimate(product(kernel.buffers[read.buffer].type.shape));
  });
}

void plan_epilogue(Plan& plan, Kernel& kernel, const Stage& stage, const Target& target) {
  constexpr int kRegistersForAChain = 4;
  const std::optional<Expr> reduction = reduction_of(stage);
  if (!reduction || !plan.lane_axis || plan.rows == 1 || !plan.box.empty() ||
      work_of({&stage, 1}).longest_chain < kLongChain)
    return;
  plan.long_epilogue = {target.vector_registers / kRegistersForAChain,
                        kernel.add_buffer(Buffer::Role::Local, {reduction->dtype()})};
}

int vectors_for_maps(std::span<const Stage> stages, const Target& target) {
  constexpr size_t kFewNodes = 12;
  constexpr size_t kManyNodes = 128;
  const Work work = work_of(stages);
  // A short expression needs unrolling, and a long chain needs others to fill its waits.
  if (work.nodes <= kFewNodes) return 4;
  if (work.longest_chain < kLongChain || work.nodes > kManyNodes) return 1;
  return target.vector_registers >= 32 ? 4 : 3;
}

int64_t task_extent(int64_t extent, int64_t wanted, int64_t unit) {
  wanted = round_up(wanted, unit);
  for (int64_t size = wanted; size <= 2 * wanted && size < extent; size += unit) {
    if (extent % size == 0) return size;
  }
  return std::min(wanted, extent);
}

double epilogue_cycles(const Stage& stage, const Target& target) {
  const auto operations = static_cast<double>(count_nodes(stage.value) + 1);
  return operations / kOperationsPerCycle / target.lanes(DType::F32);
}

double cycles_per_point(const Stage& stage, const Target& target) {
  double operations = 0;
  if (const std::optional<Expr> reduction = reduction_of(stage)) {
    operations = static_cast<double>(std::max<int64_t>(estimate(terms_per_point(stage)), 1)) *
                 static_cast<double>(count_nodes(*reduction)) / 2;
  }
  return epilogue_cycles(stage, target) +
         operations / kOperationsPerCycle / target.lanes(DType::F32);
}

double cycles_over(const Stage& stage, const Shape& extents, const Target& target) {
  return cycles_per_point(stage, target) * static_cast<double>(estimate(product(extents)));
}

double cycles_with_producers(const Kernel& kernel, const Stage& stage, const Target& target) {
  const auto points = [](const Stage& counted) {
    return static_cast<double>(std::max<int64_t>(estimate(product(counted.domain)), 1));
  };
  double cycles = cycles_per_point(stage, target);
  for (const Stage& other : kernel.stages) {
    if (other.buffer == stage.buffer) break;
    cycles += cycles_per_point(other, target) * points(other) / points(stage);
  }
  return cycles;
}

bool is_worth_recomputing(const Kernel& kernel, size_t stage, const Target& target) {
  constexpr int64_t kMaxReadsOfEach = 3;
  constexpr int64_t kMaxNodes = 500;
  const Stage& map = kernel.stages[stage];
  const int64_t points = estimate(product(map.domain));
  if (kernel.buffers[map.buffer].role != Buffer::Role::Local || reduction_of(map) ||
      !is_unconditional(map.value) || points * size_of(map.value.dtype()) < target.l2_bytes / 4)
    return false;
  return std::ranges::all_of(kernel.stages, [&](const Stage& reader) {
    const int64_t reads = std::ssize(reads_of(reader.value, map.buffer));
    const int64_t terms = estimate(product(reader.domain) * terms_per_point(reader));
    return reads == 0 || (reads * terms <= kMaxReadsOfEach * points &&
                          count_nodes(reader.value) + reads * count_nodes(map.value) <= kMaxNodes);
  });
}

Plan plan_stage(const Kernel& kernel, const Stage& stage, const Target& target,
                const std::set<int>& streamed) {
  Plan plan{.streamed_outputs = streamed};
  plan.lanes = lanes_for(stage.value.dtype(), target);
  plan.lane_axis = innermost_axis(stage.domain);
  if (plan.lane_axis) {
    if (const auto row_axis =
            innermost_axis({stage.domain.begin(), stage.domain.begin() + *plan.lane_axis}))
      plan.row_axes = {*row_axis};
  }
  if (const std::optional<Expr> reduction = reduction_of(stage)) {
    plan_reduction(plan, kernel, stage, *reduction, target);
    if (plan.kind == "reduce") plan.ragged = find_ragged_chunks(stage, *reduction);
  } else {
    if (std::optional<Plan> blocked = plan_transpose(kernel, stage, plan, target)) return *blocked;
    plan_map(plan, stage, target);
  }
  plan.task = choose_task(kernel, stage, plan, target);
  return plan;
}

}  // namespace ferrule::cpu
