#include "schedule/gpu/transpose.hpp"

#include <algorithm>
#include <unordered_set>

namespace ferrule::gpu {
namespace {

/// Along a shorter axis, the cache joins the threads' accesses well enough.
constexpr int64_t kLeastExtent = 8;
constexpr int kSmallSide = 32;
constexpr int kLargeSide = 64;

/// The reads that no guard or lookup protects, which are in bounds at every point.
void find_plain_reads(const Expr& node, std::unordered_set<const void*>& seen,
                      std::vector<Expr>& reads) {
  if (!seen.insert(node.identity()).second) return;
  if (node.as<expr::Read>() != nullptr) reads.push_back(node);
  if (node.as<Op>() == nullptr) return;
  for (const Expr& argument : node.arguments()) find_plain_reads(argument, seen, reads);
}

/// One more element in each row puts a column's elements in different banks.
int64_t square_elements(int side) { return int64_t{side} * (side + 1); }

}  // namespace

std::optional<Transpose> match_transpose(const Planning& planning, size_t stage) {
  const Kernel& kernel = planning.kernel;
  const Indices axes = leaves_of(kernel.stages[stage].domain);
  const auto length = [](const Sym& axis) { return estimate(axis.atom()->extent()); };
  if (axes.size() < 2 || length(axes.back()) < kLeastExtent) return std::nullopt;
  std::unordered_set<const void*> seen;
  std::vector<Expr> reads;
  find_plain_reads(kernel.stages[stage].value, seen, reads);

  Transpose plan{stage, 0, axes.back(), {}, kSmallSide};
  int64_t bytes = 0;
  for (const Expr& node : reads) {
    const auto stride = [&](const Sym& axis) {
      return stride_of(kernel, *node.as<expr::Read>(), axis);
    };
    const auto along = std::ranges::find(axes, std::optional<Sym>(1), stride);
    if (along == axes.end() || length(*along) < kLeastExtent ||
        std::abs(estimate(stride(plan.stored_axis).value_or(0))) < kLeastExtent ||
        (!plan.reads.empty() && *along != plan.loaded_axis) ||
        (bytes + size_of(node.dtype())) * square_elements(kSmallSide) > kBlockBytes)
      continue;
    plan.loaded_axis = *along;
    plan.reads.push_back(node);
    bytes += size_of(node.dtype());
  }
  if (plan.reads.empty()) return std::nullopt;
  // Larger squares keep more loads in flight, if they fit and there are enough of them.
  const auto fits = [&](const Sym& axis) {
    return length(axis) % kLargeSide == 0 || length(axis) > 8 * int64_t{kLargeSide};
  };
  if (bytes * square_elements(kLargeSide) <= kBlockBytes && fits(plan.loaded_axis) &&
      fits(plan.stored_axis) &&
      typical(kernel.stages[stage].domain) >= 16 * planning.busy_threads())
    plan.side = kLargeSide;
  return plan;
}

void emit(Emitter& out, const Transpose& plan) {
  const Stage& stage = out.kernel.stages[plan.stage];
  const Indices turned{plan.loaded_axis, plan.stored_axis};
  const Shape extents = extents_of_leaves(turned);
  Indices others = leaves_of(stage.domain);
  for (const Sym& axis : turned) std::erase(others, axis);
  const Shape blocks{count_of(others), ceil_div(extents[0], plan.side),
                     ceil_div(extents[1], plan.side)};
  std::vector<int> squares;
  squares.reserve(plan.reads.size());
  for (const Expr& read : plan.reads)
    squares.push_back(out.add_shared("square", read.dtype(), square_elements(plan.side)));
  const int rows = kBlockThreads / plan.side;

  out.builder.grid(product(blocks), kBlockThreads, [&](const Sym& block, const Sym& thread) {
    const Indices tile = out.unflattened(block, blocks);
    const Point origin = spread(origin_of(stage.domain), others, tile[0]);
    const Sym column = thread % plan.side;
    const auto for_each_row = [&](const std::function<void(const Sym&)>& body) {
      out.builder.loop("turn", plan.side / rows,
                       [&](const Sym& turn) { body(turn * rows + thread / plan.side); });
    };

    const Sym loaded = out.clamped("column", tile[1] * plan.side + column, extents[0]);
    for_each_row([&](const Sym& row) {
      Point point =
          origin.with(turned, {loaded, out.clamped("row", tile[2] * plan.side + row, extents[1])});
      for (size_t i = 0; i < squares.size(); ++i) {
        out.builder.store(squares[i], row * (plan.side + 1) + column,
                          out.vectorizer.evaluate(plan.reads[i], point), std::nullopt);
      }
    });
    out.builder.barrier(squares);
    for_each_row([&](const Sym& row) {
      const Indices place{tile[1] * plan.side + row, tile[2] * plan.side + column};
      out.builder.branch({extents[0] - 1 - place[0], extents[1] - 1 - place[1]}, [&] {
        Point point = origin.with(turned, {out.inside("row", place[0], extents[0]),
                                           out.inside("column", place[1], extents[1])});
        for (size_t i = 0; i < squares.size(); ++i) {
          point.values[plan.reads[i].identity()] = out.builder.load(
              squares[i], column * (plan.side + 1) + row, plan.reads[i].dtype(), 1, std::nullopt);
        }
        out.vectorizer.store(stage, point, out.vectorizer.evaluate(stage.value, point));
      });
    });
  });
}

}  // namespace ferrule::gpu
