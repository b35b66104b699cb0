#include "schedule/cpu/nest.hpp"

#include <algorithm>

#include "schedule/cpu/core_model.hpp"
#include "schedule/cpu/decoded_panel.hpp"
#include "schedule/cpu/prefetch.hpp"
#include "schedule/cpu/reduction.hpp"
#include "schedule/cpu/splitting.hpp"
#include "schedule/cpu/streaming.hpp"
#include "schedule/cpu/transpose.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::cpu {
namespace {

using Axes = std::vector<int>;

/// A last, partial vector costs little in a row of more vectors than this.
constexpr int64_t kMaxRaggedVectors = 8;

constexpr size_t kMaxInterleaved = 4;

struct Row {
  int first_axis = 0;
  int64_t length = 0;
};

class Nest {
 public:
  Nest(const Vectorizer& vectorizer, std::span<const Stage> stages, const Plan& plan,
       const Region& region)
      : vectorizer_(vectorizer),
        builder_(vectorizer.builder()),
        stages_(stages),
        stage_(stages.back()),
        plan_(plan),
        region_(region),
        reduction_(reduction_of(stage_)),
        transposition_(find_transposition(vectorizer, stages, plan, region.extents)),
        row_axes_(plan.row_axes),
        vectors_(plan.vectors) {
    if (plan.lane_axis) lane_axes_ = {*plan.lane_axis};
    if (reduction_ && plan.passes) {
      pass_variables_ = reduction_->as<expr::Reduction>()->variables;
      pass_variables_.resize(plan.passes->variables);
    }
    if (transposition_) {
      row_axes_ = {transposition_->row_axis};
      widen(row_axes_, 0);
    }
    if (!reduction_) widen(lane_axes_, transposition_ ? transposition_->row_axis + 1 : 0);
    if (!reduction_ && !transposition_ && !lane_axes_.empty()) {
      if (std::ranges::all_of(stages_, is_unconditional, &Stage::value)) {
        cross_ragged_rows();
        cross_short_rows();
      }
      find_streamed();
    }
    std::erase_if(row_axes_, [&](int axis) { return std::ranges::count(lane_axes_, axis) > 0; });
  }

  void emit(size_t axis, const Point& point) {
    if (axis == stage_.domain.size()) return emit_tiles(point);
    if (std::ranges::count(joined(row_axes_, lane_axes_), axis) > 0) return emit(axis + 1, point);
    builder_.loop("i", region_.extents[axis], [&](const Sym& index) {
      emit(axis + 1, moved(point, {static_cast<int>(axis)}, index));
    });
  }

 private:
  Sym extent_of(const Axes& axes) const { return product(select_items(region_.extents, axes)); }

  /// `point` with `axes` at the `index`th of their positions in the region.
  Point moved(Point point, const Axes& axes, const Sym& index) const {
    const Indices indices = unflatten(index, select_items(region_.extents, axes));
    for (size_t i = 0; i < axes.size(); ++i)
      point.axes[axes[i]] = region_.origin[axes[i]] + indices[i];
    return point;
  }

  /// Whether the stores move evenly through the positions along `axes`, and the reads that `counts`
  /// picks.
  bool is_linear(const Axes& axes, const Vectorizer::ReadFilter& counts = {}) const {
    Point point{region_.origin};
    for (size_t axis = 0; axis < point.axes.size(); ++axis)
      point.axes[axis] += builder_.variable("probe", region_.extents[axis]);
    const Sym probe = builder_.variable("probe", extent_of(axes));
    point = moved(point, axes, probe);
    return probe == 0 || std::ranges::all_of(stages_, [&](const Stage& stage) {
             return vectorizer_.is_linear(stage.value, point, probe, counts) &&
                    stride_along(vectorizer_.offset(stage.buffer, stage.position, point), probe);
           });
  }

  bool stores_are_linear(const Axes& axes) const {
    return is_linear(axes, [](const expr::Read&) { return false; });
  }

  /// Lets vectors along `axes` run on from one row into the next, wherever all the operands' rows
  /// do, up to the axis `outermost`.
  void widen(Axes& axes, int outermost) const {
    while (!axes.empty() && axes.front() > outermost && is_linear(joined({axes.front() - 1}, axes)))
      axes.insert(axes.begin(), axes.front() - 1);
  }

  /// Where rows are too short to fill a vector, it runs on even if some operands' rows do not.
  void cross_short_rows() {
    while (lane_axes_.front() > 0) {
      const std::optional<int> vectors =
          vectors_across_rows(extent_of(lane_axes_), plan_.lanes, plan_.vectors);
      if (!vectors) return;
      Axes outer{lane_axes_.front() - 1};
      widen(outer, 0);
      if (!extent_of(outer).is_constant() || !stores_are_linear(joined(outer, lane_axes_))) return;
      lane_axes_ = joined(outer, lane_axes_);
      vectors_ = *vectors;
    }
  }

  /// Where rows end in a part of a vector, it runs on if the other operands have one element a row.
  void cross_ragged_rows() {
    const Sym row = extent_of(lane_axes_);
    if (!is_static(region_.extents) || row.value() < plan_.lanes ||
        row.value() % plan_.lanes == 0 ||
        (row.value() > kMaxRaggedVectors * plan_.lanes && plan_.streamed_outputs.empty()))
      return;
    const int first_axis = lane_axes_.front();
    const auto varies = [&](const expr::Read& read) {
      return !is_constant_along_rows(read, first_axis);
    };
    while (lane_axes_.front() > 0 &&
           is_linear(joined({lane_axes_.front() - 1}, lane_axes_), varies))
      lane_axes_.insert(lane_axes_.begin(), lane_axes_.front() - 1);
    if (extent_of(lane_axes_) != row) ragged_row_ = {first_axis, row.value()};
  }

  /// Streamed stores must be aligned alike, and follow one another.
  void find_streamed() {
    if (plan_.streamed_outputs.empty()) return;
    Axes run = lane_axes_;
    while (run.front() > 0 && stores_are_linear(joined({run.front() - 1}, run)))
      run.insert(run.begin(), run.front() - 1);
    for (const Stage& stage : stages_) {
      const auto bytes = [&](const Axes& axes) {
        return estimate(extent_of(axes)) * size_of(stage.value.dtype());
      };
      if (plan_.streamed_outputs.contains(stage.buffer) && bytes(run) >= kLeastStreamedRunBytes &&
          (bytes(lane_axes_) % loops::kStreamAlignment == 0 ||
           bytes(lane_axes_) >= kLeastStreamedRunBytes))
        streamed_.insert(stage.buffer);
    }
  }

  /// Whether the tiles at the two ends of `axes` would lose guards that the others must keep.
  bool has_guarded_edges(const Axes& axes) const {
    const auto is_long = [&](int axis) { return region_.extents[axis] != 1; };
    if (std::ranges::count_if(axes, is_long) != 1) return false;
    const int axis = *std::ranges::find_if(axes, is_long);
    if (!region_.origin[axis].is_constant()) return false;
    bool guarded = false;
    for_each_node(stage_.value, [&](const Expr& node) {
      const auto* guard = node.as<expr::Guard>();
      guarded = guarded || (guard != nullptr &&
                            depends_on(guard->conditions, Sym::axis(axis, stage_.domain[axis])));
    });
    return guarded;
  }

  void emit_tiles(const Point& point) {
    if (transposition_) {
      const auto at = [&](const Sym& row, const Sym& column) {
        return moved(moved(point, row_axes_, row), lane_axes_, column);
      };
      return emit_transpose(vectorizer_, stages_, plan_, *transposition_,
                            {extent_of(row_axes_), extent_of(lane_axes_), at});
    }
    const Split rows{"row", extent_of(row_axes_), plan_.rows, has_guarded_edges(row_axes_)};
    const Split lanes{"column", extent_of(lane_axes_), vectors_, has_guarded_edges(lane_axes_)};
    if (plan_.lanes_outermost) {
      for_each_vectors(builder_, lanes, plan_.lanes, [&](const std::vector<Lanes>& vectors) {
        builder_.loop("pass", passes(), [&](const Sym& pass) {
          const Point start =
              point.with(pass_variables_, unflatten(pass, extents_of_leaves(pass_variables_)));
          emit_pass(start, rows, vectors, pass);
        });
      });
    } else {
      for_each_even_span(builder_, rows, [&](const Span& span) {
        for_each_vectors(builder_, lanes, plan_.lanes, [&](const std::vector<Lanes>& vectors) {
          emit_tile(point, span, vectors, reduction_);
        });
      });
    }
  }

  /// All the tiles of one panel, for some of their terms.
  void emit_pass(const Point& start, const Split& rows, const std::vector<Lanes>& vectors,
                 const Sym& pass) {
    const std::optional<Expr> part = reduction_ ? one_pass_of(*reduction_) : reduction_;
    const auto emit_all = [&](const Split& split, const std::optional<Expr>& terms) {
      for_each_even_span(builder_, split,
                         [&](const Span& span) { emit_tile(start, span, vectors, terms, pass); });
    };
    if (!part || !plan_.decoded_panel) return emit_all(rows, part);
    builder_.branch(
        {rows.extent - kMaxUndecodedRows - 1},
        [&] {
          emit_all(rows,
                   decode_panel(vectorizer_, plan_, stage_, *part, points_of(start, {}, vectors)));
        },
        [&] {
          emit_all({rows.name, min(rows.extent, kMaxUndecodedRows),
                    std::min(rows.size, kMaxUndecodedRows)},
                   part);
        });
  }

  /// Row by row.
  std::vector<Point> points_of(const Point& origin, const Span& rows,
                               const std::vector<Lanes>& vectors) const {
    std::vector<Point> points;
    for (int row = 0; row < rows.count; ++row) {
      const Point start = moved(origin, row_axes_, rows.first + row);
      for (Lanes lanes : vectors) {
        if (const auto& ragged = ragged_row_)
          lanes.row_end = {ragged->first_axis, ragged->length - lanes.first % ragged->length};
        points.emplace_back(moved(start, lane_axes_, lanes.index())).lanes = lanes;
      }
    }
    return points;
  }

  /// Where a buffer of sums has the `index`th of the points that begin at `first_row`.
  Sym place_of(const Sym& first_row, size_t index, const std::vector<Lanes>& vectors) const {
    const Sym row = first_row + static_cast<int64_t>(index / vectors.size());
    return (row * vectors_ + static_cast<int64_t>(index % vectors.size())) * plan_.lanes;
  }

  Plan plan_for_tile(int rows, const std::vector<Lanes>& vectors) const {
    Plan plan = plan_;
    if (plan.kind != "dense") return plan;
    // With one vector, or a part of one, LLVM moves sums from register to register and spills
    // early.
    const bool is_steady = vectors.size() > 1 && vectors.back().count == plan.lanes;
    const int registers = plan.registers_for_sums / (is_steady ? 1 : 2);
    const int sums = rows * static_cast<int>(vectors.size());
    plan.accumulators = std::min(accumulators_per_sum(sums, registers), plan.unroll);
    // Free rows need a tile for each number that may be left over, so those are kept short.
    if (rows < plan.rows && !extent_of(row_axes_).is_constant()) plan.unroll = plan.accumulators;
    return plan;
  }

  /// `terms` is the stage's reduction, or the part of it that this pass takes.
  void emit_tile(const Point& origin, const Span& rows, const std::vector<Lanes>& vectors,
                 const std::optional<Expr>& terms, const Sym& pass = 0) {
    std::vector<Point> points = points_of(origin, rows, vectors);
    if (!reduction_ || !terms) return finish(points, kMaxInterleaved);

    const Plan plan = plan_for_tile(rows.count, vectors);
    const Sym is_last = pass - (passes() - 1);
    if (!plan.far_accesses.empty())
      builder_.branch({is_last}, [&] { prefetch_epilogue(vectorizer_, plan, stage_, points); });
    const Expr& part = *terms;
    emit_reduction(vectorizer_, plan, part, points,
                   weight_prefetcher(vectorizer_, plan, part, points.front(), rows.ordinal,
                                     ceil_div(extent_of(row_axes_), plan.rows)));
    const Expr& sum = *reduction_;
    const auto epilogue = [&] { emit_epilogue(origin, rows, vectors, sum, points); };
    if (!plan.passes) {
      for (Point& point : points)
        point.values.emplace(sum.identity(), point.values.at(part.identity()));
      return epilogue();
    }

    const int buffer = plan.passes->buffer;
    const auto place = [&](size_t i) { return place_of(rows.first, i, vectors); };
    std::vector<loops::Register> sums;
    sums.reserve(points.size());
    for (const Point& point : points)
      sums.push_back(builder_.declare(point.values.at(part.identity())));
    builder_.branch({pass - 1}, [&] {
      for (size_t i = 0; i < sums.size(); ++i) {
        const loops::Temp earlier =
            builder_.load(buffer, place(i), part.dtype(), sums[i].lanes, {});
        builder_.set(sums[i],
                     builder_.apply(Op::Add, part.dtype(), {earlier, builder_.get(sums[i])}));
      }
    });
    for (size_t i = 0; i < sums.size(); ++i)
      points[i].values = {{reduction_->identity(), builder_.get(sums[i])}};
    builder_.branch({is_last}, epilogue, [&] {
      for (size_t i = 0; i < sums.size(); ++i)
        builder_.store(buffer, place(i), builder_.get(sums[i]), {});
    });
  }

  /// Finishes a tile whose `points` have their sums.
  void emit_epilogue(const Point& origin, const Span& rows, const std::vector<Lanes>& vectors,
                     const Expr& sum, std::vector<Point>& points) const {
    // The sums fill the registers already.
    if (!plan_.long_epilogue) return finish(points, 1);
    const int together = plan_.long_epilogue->together;
    const int rows_in_turn = std::max(together / static_cast<int>(vectors.size()), 1);
    if (rows.count <= rows_in_turn) return finish(points, together);

    const int buffer = plan_.long_epilogue->buffer;
    for (size_t i = 0; i < points.size(); ++i)
      builder_.store(buffer, place_of(0, i, vectors), points[i].values.at(sum.identity()), {});
    for_each_even_span(builder_, {"finish", rows.count, rows_in_turn}, [&](const Span& turn) {
      std::vector<Point> some = points_of(origin, {rows.first + turn.first, turn.count}, vectors);
      for (size_t i = 0; i < some.size(); ++i) {
        some[i].values = {{sum.identity(), builder_.load(buffer, place_of(turn.first, i, vectors),
                                                         sum.dtype(), some[i].lanes.count, {})}};
      }
      finish(some, together);
    });
  }

  Sym passes() const { return count_of(pass_variables_); }

  Expr one_pass_of(const Expr& reduction) const {
    if (pass_variables_.empty()) return reduction;
    expr::Reduction part = *reduction.as<expr::Reduction>();
    part.variables.erase(part.variables.begin(),
                         part.variables.begin() + std::ssize(pass_variables_));
    return {reduction.dtype(), part, reduction.arguments()};
  }

  /// Computes and stores the points, so many at a time.
  void finish(std::span<Point> points, size_t together) const {
    for (size_t first = 0; first < points.size(); first += together)
      vectorizer_.compute(stages_, points.subspan(first, std::min(together, points.size() - first)),
                          streamed_);
  }

  const Vectorizer& vectorizer_;
  loops::Builder& builder_;
  std::span<const Stage> stages_;
  const Stage& stage_;  ///< The last.
  const Plan& plan_;
  const Region& region_;
  std::optional<Expr> reduction_;
  std::optional<Transposition> transposition_;
  Indices pass_variables_;
  Axes row_axes_;
  Axes lane_axes_;
  int vectors_;
  std::optional<Row> ragged_row_;  ///< If vectors run on across such rows.
  std::set<int> streamed_;
};

}  // namespace

void emit_nest(const Vectorizer& vectorizer, std::span<const Stage> stages, const Plan& plan,
               const Region& region) {
  Nest(vectorizer, stages, plan, region).emit(0, Point{region.origin});
}

}  // namespace ferrule::cpu
