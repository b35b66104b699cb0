// How threads share rows, and which stages can be stitched together.
#include <algorithm>
#include <bit>

#include "loops/ir.hpp"
#include "schedule/gpu/rows.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::gpu {
namespace {

/// How many neighbouring threads should touch neighbouring vectors.
constexpr int64_t kCoalescedThreads = 8;
/// The vectors that a thread takes of a row, as a rule and before the row is worth splitting.
constexpr int64_t kUsualTurns = 4;
constexpr int64_t kManyTurns = 32;
/// A free length is split only if its grid would leave nearly all of the GPU idle.
constexpr int64_t kLeastFreeParts = 16;
constexpr size_t kMaxMembers = 24;

int64_t power_above(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

/// Whether a row's terms lie side by side, and apart from the next row's.
bool runs_along(const Kernel& kernel, const Stage& stage, const Sum& sum) {
  const std::optional<expr::Read> read = main_read(kernel, sum.term);
  const Indices axes = leaves_of(stage.domain);
  if (axes.empty()) return true;
  if (!read || sum.variables.empty() || stride_of(kernel, *read, sum.variables.back()) != Sym(1))
    return false;
  const int64_t stride = std::abs(estimate(stride_of(kernel, *read, axes.back()).value_or(0)));
  return stride == 0 || stride >= estimate(sum.variables.back().atom()->extent());
}

int64_t threads_along(const Planning& planning, int64_t rows, int64_t vectors) {
  int64_t threads = power_above(ceil_div(vectors, kUsualTurns));
  // Within a warp, a row's threads need no barrier.
  if (threads == 2 * int64_t{loops::kWarpThreads}) threads /= 2;
  while (threads * 2 <= vectors &&
         (threads < kCoalescedThreads || rows * threads < planning.busy_threads()))
    threads *= 2;
  return std::min<int64_t>(threads, kBlockThreads);
}

int64_t threads_across(const Planning& planning, int64_t vectors, int64_t columns) {
  const int64_t most = kBlockThreads / std::min(power_above(vectors), kCoalescedThreads);
  int64_t threads = 1;
  while (threads < most && columns >= 4 * kUsualTurns * threads &&
         vectors * threads < planning.busy_threads())
    threads *= 2;
  return threads;
}

Rows lay_out(const Planning& planning, size_t position) {
  const Stage& stage = planning.kernel.stages[position];
  const Sum sum(stage);
  const Shape extents = extents_of_leaves(sum.variables);
  const Indices columns = axes_of(extents, static_cast<int>(stage.domain.size()));
  Rows plan{leaves_of(stage.domain), columns, !runs_along(planning.kernel, stage, sum)};
  plan.members.push_back({position, axes_of(stage.domain), columns});
  const int lanes = widest_lanes(planning.kernel, sum.term);
  // A free length may be far above the typical one.
  const int64_t length =
      std::max<int64_t>(typical(extents), is_static(extents) ? 1 : kBlockThreads * 4);
  if (plan.is_across) {
    const std::optional<expr::Read> read = main_read(planning.kernel, sum.term);
    if (read && stride_of(planning.kernel, *read, plan.row_leaves.back()) == Sym(1))
      plan.lanes = dividing_lanes(stage.domain, std::min(lanes, 4));
    plan.threads =
        static_cast<int>(threads_across(planning, typical(stage.domain) / plan.lanes, length));
  } else {
    plan.lanes = dividing_lanes(extents, lanes);
    plan.threads = static_cast<int>(threads_along(
        planning, typical(stage.domain), is_static(extents) ? length / plan.lanes : kBlockThreads));
  }
  return plan;
}

/// The indices in `shape` of the element that `leaves` are at, both in row-major order.
Indices reshaped(const Indices& leaves, const Shape& shape) {
  const Shape extents = extents_of_leaves(leaves);
  if (extents_of_leaves(leaves_of(shape)) != extents)
    return unflatten(flatten(leaves, extents), shape);
  return substitute(axes_of(shape), leaves_to(leaves_of(shape), leaves));
}

/// What a member reads, in terms of the rows and columns.
std::vector<expr::Read> reads_by(const Kernel& kernel, const Rows::Member& member,
                                 const Expr& value) {
  const Stage& stage = kernel.stages[member.stage];
  const Indices variables = reduction_of(stage) ? Sum(stage).variables : Indices();
  const Substitution mapping =
      leaves_to(joined(axes_of(stage.domain), variables), joined(member.axes, member.variables));
  std::vector<expr::Read> reads = reads_in(value);
  for (expr::Read& read : reads) read.indices = substitute(read.indices, mapping);
  return reads;
}

Sym offset_of(const Kernel& kernel, const expr::Read& read) {
  return flatten(read.indices, kernel.buffers[read.buffer].type.shape);
}

/// The rows' and columns' leaves, in the order in which the leader finds them in memory.
Indices memory_order(const Kernel& kernel, const Rows& rows) {
  Indices leaves = joined(rows.row_leaves, rows.column_leaves);
  const Rows::Member& leader = rows.members.front();
  const std::vector<expr::Read> reads =
      reads_by(kernel, leader, Sum(kernel.stages[leader.stage]).term);
  if (reads.empty()) return leaves;
  const expr::Read& read = *std::ranges::max_element(reads, {}, [&](const expr::Read& one) {
    return typical(kernel.buffers[one.buffer].type.shape);
  });
  std::ranges::stable_sort(leaves, std::greater(), [&](const Sym& leaf) {
    return estimate(stride_of(kernel, read, leaf).value_or(0));
  });
  return leaves;
}

/// The ways in which a stage's points might be the rows' own.
std::vector<Rows::Member> candidates(const Kernel& kernel, const Rows& rows, size_t position) {
  const Stage& stage = kernel.stages[position];
  const Sym points = product(stage.domain);
  if (reduction_of(stage)) {
    const Shape extents = extents_of_leaves(Sum(stage).variables);
    if (points != rows.rows() || product(extents) != rows.columns()) return {};
    return {
        {position, reshaped(rows.row_leaves, stage.domain), reshaped(rows.column_leaves, extents)}};
  }
  if (points == rows.rows()) return {{position, reshaped(rows.row_leaves, stage.domain)}};
  if (points != rows.rows() * rows.columns()) return {};
  return {
      {position, reshaped(memory_order(kernel, rows), stage.domain), {}, true},
      {position, reshaped(joined(rows.row_leaves, rows.column_leaves), stage.domain), {}, true}};
}

/// Whether a stage would load something large that a member loads already.
bool shares_loads(const Kernel& kernel, const Rows& rows, const std::vector<expr::Read>& reads) {
  for (const Rows::Member& member : rows.members) {
    for (const expr::Read& theirs : reads_by(kernel, member, kernel.stages[member.stage].value)) {
      const auto is_same = [&](const expr::Read& read) {
        return read.buffer == theirs.buffer && offset_of(kernel, read) == offset_of(kernel, theirs);
      };
      if (typical(kernel.buffers[theirs.buffer].type.shape) * 2 >=
              typical({rows.rows(), rows.columns()}) &&
          std::ranges::any_of(reads, is_same))
        return true;
    }
  }
  return false;
}

bool admit(Rows& rows, const Kernel& kernel, Rows::Member member) {
  const Stage& stage = kernel.stages[member.stage];
  const std::vector<expr::Read> reads = reads_by(kernel, member, stage.value);
  const Sym own_row = flatten(rows.row_leaves, extents_of_leaves(rows.row_leaves));
  bool reads_member = false;
  for (const Rows::Member& other : rows.members) {
    const Stage& producer = kernel.stages[other.stage];
    for (const expr::Read& read : reads) {
      if (read.buffer != producer.buffer) continue;
      if (other.has_columns || producer.domain != kernel.buffers[read.buffer].type.shape ||
          offset_of(kernel, read) != own_row)
        return false;
      const bool is_in_sweep =
          member.has_columns ||
          (reduction_of(stage) && !reads_of(Sum(stage).term, read.buffer).empty());
      member.sweep = std::max(member.sweep, other.sweep + (is_in_sweep ? 1 : 0));
      reads_member = true;
    }
  }
  if (!reads_member && !shares_loads(kernel, rows, reads)) return false;
  rows.members.push_back(std::move(member));
  return true;
}

}  // namespace

Rows lead_rows(const Planning& planning, size_t stage) {
  Rows plan = lay_out(planning, stage);
  plan.threads = planning.offer_power(stage, "threads", plan.threads, kBlockThreads,
                                      "threads that share a result");
  return plan;
}

bool join(Rows& rows, const Kernel& kernel, size_t stage) {
  return rows.members.size() < kMaxMembers &&
         std::ranges::any_of(
             candidates(kernel, rows, stage),
             [&](const Rows::Member& member) { return admit(rows, kernel, member); });
}

bool reads_before_storing(const Rows& rows, const Kernel& kernel, size_t reader, int buffer,
                          size_t writer) {
  // A thread past an edge reads the elements of another.
  const Sym turns = rows.column_vectors() / rows.threads;
  if (rows.row_vectors() % rows.block_rows() != 0 || rows.column_vectors() % rows.threads != 0 ||
      (turns.highest() > kLoopTurns && turns % kLoopTurns != 0) || !turns.is_constant())
    return false;
  const Rows::Member& from = *std::ranges::find(rows.members, reader, &Rows::Member::stage);
  const Rows::Member& to = *std::ranges::find(rows.members, writer, &Rows::Member::stage);
  const Stage& stored = kernel.stages[writer];
  const Sym place =
      offset_of(kernel, {stored.buffer, substitute(stored.position, axes_to(to.axes))});
  return to.has_columns && from.sweep <= to.sweep &&
         std::ranges::all_of(reads_by(kernel, from, kernel.stages[reader].value),
                             [&](const expr::Read& read) {
                               return read.buffer != buffer || offset_of(kernel, read) == place;
                             });
}

int64_t parts_of_rows(const Planning& planning, size_t stage) {
  const Rows plan = lay_out(planning, stage);
  const int64_t threads =
      ceil_div(typical({plan.rows()}), plan.is_across ? plan.lanes : 1) * plan.threads;
  if (threads * 2 > planning.busy_threads()) return 1;
  const int64_t wanted =
      ceil_div(planning.busy_threads(), std::max<int64_t>(threads, kBlockThreads));
  if (!plan.columns().is_constant()) {
    // A few totals of a free length may be of any length. A stitched row keeps its one grid.
    const auto reductions = std::ranges::count_if(
        planning.kernel.stages, [](const Stage& other) { return reduction_of(other).has_value(); });
    return plan.rows().is_constant() && reductions == 1 && wanted >= kLeastFreeParts ? wanted : 1;
  }
  const int64_t turns = plan.column_vectors().value() / plan.threads;
  return turns > kManyTurns ? std::min(wanted, turns / (2 * kUsualTurns)) : 1;
}

}  // namespace ferrule::gpu
