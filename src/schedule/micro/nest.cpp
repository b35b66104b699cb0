#include "schedule/micro/nest.hpp"

#include <algorithm>

#include "schedule/leaves.hpp"
#include "schedule/micro/tables.hpp"

namespace ferrule::micro {
namespace {

using loops::Temp;

/// The steps of a tile that are written out, with no loop around them.
constexpr int64_t kMaxUnrolledSteps = 64;
constexpr int64_t kMaxUnrolledTerms = 8;
/// At either end of a row. More border tiles than this share a loop, and test as they go.
constexpr int64_t kMaxPeeledTiles = 2;

struct Tile {
  int64_t rows = 1;
  int64_t columns = 1;
};

/// What the registers hold, beside the values that the sums share.
Tile largest_tile(DType dtype, int lanes, bool rows_share, bool columns_share) {
  if (size_of(dtype) == 8) return {};
  const bool has_many_registers = lanes == 1 && is_float(dtype);
  const int64_t alone = has_many_registers ? 8 : (lanes > 1 ? 3 : 6);
  if (!rows_share || !columns_share) return {rows_share ? alone : 1, columns_share ? alone : 1};
  return has_many_registers ? Tile{4, 4} : Tile{3, 2};
}

class Nest {
 public:
  Nest(Emitter& out, const Stage& stage, const Region& region)
      : out_(out),
        stage_(stage),
        region_(region),
        sum_(out.sum_of(stage)),
        axes_(axes_of(stage.domain)),
        sizes_(axes_.size(), 1),
        column_(innermost_axis(region.extents)) {
    if (column_) choose_tile(*column_);
  }

  void emit() { walk({}); }

 private:
  const Expr& inner_value() const { return sum_ ? sum_->term : stage_.value; }
  int64_t extent(int axis) const { return region_.extents[axis].value(); }

  /// Whether neighbours along an axis have a load in common.
  bool shares_loads(int axis) const {
    bool shares = false;
    for_each_node(sum_.value().term, [&](const Expr& node) {
      shares = shares || (node.as<expr::Read>() != nullptr && !depends_on(node, axes_[axis]));
    });
    return shares;
  }

  void choose_tile(int column) {
    const Sym& leaf = axes_[column];
    const std::optional<Sum> original = sum_;
    if (sum_) sum_->term = with_packed_weights(*sum_, column, extent(column));
    if (extent(column) >= kLanes && out_.is_vectorizable(inner_value(), leaf) &&
        (!sum_ || (out_.is_vectorizable(sum_->initial, leaf) &&
                   out_.is_vectorizable(
                       Expr(sum_->term.dtype(), sum_->op, {sum_->term, sum_->term}), leaf))))
      lanes_ = kLanes;
    const std::optional<int> row = innermost_axis(with_extent(region_.extents, column, 1));
    const Access guards{{}, conditions_of(inner_value())};
    peeled_ = guards.depends_on(leaf) ? column_ : row;
    sizes_[column] = lanes_;
    if (!sum_) return;
    const Tile most =
        largest_tile(sum_->term.dtype(), lanes_, row && shares_loads(*row), shares_loads(column));
    if (row) sizes_[*row] = even_size(extent(*row), most.rows);
    sizes_[column] *= even_size(extent(column) / lanes_, most.columns);
    if (extent(column) % sizes_[column] == 0)
      sum_->term = with_packed_weights(original.value(), column, sizes_[column]);

    // A tile's borders vanish only if the window's taps along the row are written out.
    const Indices& variables = sum_->variables;
    peels_positions_ =
        row && peeled_ == row && std::ranges::any_of(guards.guards, [&](const Sym& edge) {
          return depends_on(edge, axes_[*row]) && !variables.empty() &&
                 !depends_on(edge, variables.back());
        });
  }

  /// A sum's term, with its weights in the order in which tiles of `width` columns read them.
  Expr with_packed_weights(const Sum& sum, int column, int64_t width) {
    const Sym& leaf = axes_[column];
    return transform(sum.term, [&](const Expr& node) {
      if (node.as<expr::Read>() == nullptr || !is_constant(out_.layer, node) ||
          !depends_on(node, leaf))
        return node;
      const Sym block = Sym::variable("block", 0, extent(column) / width);
      const Sym within = Sym::variable("within", 0, width);
      Indices leaves = joined(with_extent(axes_, column, 0), sum.variables);
      std::erase_if(leaves, [&](const Sym& other) { return !depends_on(node, other); });
      leaves.insert(std::ranges::find_first_of(leaves, sum.variables), block);
      leaves.push_back(within);
      std::erase(leaves, Sym(0));
      const Array packed =
          tabulate(out_.layer, substitute(node, leaf_to(leaf, block * width + within)), leaves);
      Indices indices = leaves;
      if (!block.is_constant()) std::ranges::replace(indices, block, leaf / width);
      if (!within.is_constant()) indices.back() = leaf % width;
      return out_.add_table(packed, indices);
    });
  }

  /// Whether no guard can fail for the sake of these indices along an axis.
  bool is_interior(int axis, int64_t first, int64_t last) const {
    return std::ranges::all_of(conditions_of(inner_value()), [&](const Sym& condition) {
      const Interval range = interval_of(condition, [&](const Atom& leaf) {
        return is_leaf(axes_[axis], leaf) ? Interval{first, last} : Interval{0, leaf.extent() - 1};
      });
      return !depends_on(condition, axes_[axis]) || range.first.lowest() >= 0;
    });
  }

  /// `tile` has the axes that are decided so far.
  void walk(const Region& tile) {
    const auto axis = static_cast<int>(tile.origin.size());
    if (axis == axes_.size()) return sum_ ? emit_sums(*sum_, tile) : emit_map(tile);
    const auto cover = [&](int64_t begin, int64_t end, int64_t size) {
      for_each_run(out_.builder, "i", end - begin, size, [&](const Sym& first, int count) {
        walk({joined(tile.origin, {region_.origin[axis] + begin + first}),
              joined(tile.extents, {count})});
      });
    };
    if (axis != peeled_) return cover(0, extent(axis), sizes_[axis]);

    const int64_t size = peels_positions_ ? 1 : sizes_[axis];
    const int64_t most = peels_positions_ ? extent(axis) : kMaxPeeledTiles;
    const int64_t tiles = extent(axis) / size;
    const auto is_border = [&](int64_t at) {
      return !is_interior(axis, at * size, at * size + size - 1);
    };
    int64_t first = 0;
    int64_t end = tiles;
    while (first < std::min(tiles, most) && is_border(first)) ++first;
    while (end > std::max(first, tiles - most) && is_border(end - 1)) --end;
    if (peels_positions_) {
      cover(0, first, 1);
      cover(first, end, even_size(end - first, sizes_[axis]));
      return cover(end, tiles, 1);
    }
    if (first < end && (is_border(first) || is_border(end - 1)))
      return cover(0, extent(axis), size);
    for (int64_t at = 0; at < first; ++at) cover(at * size, at * size + size, size);
    cover(first * size, end * size, size);
    for (int64_t at = end; at < tiles; ++at) cover(at * size, at * size + size, size);
    cover(tiles * size, extent(axis), size);
  }

  std::vector<Point> points_of(const Region& tile) const {
    std::vector<Point> points{{tile.origin}};
    for (int axis = 0; axis < axes_.size(); ++axis) {
      const int64_t count = tile.extents[axis].value();
      if (count == 1) continue;
      std::vector<Point> all;
      for (const Point& outer : points) {
        for (int64_t step = 0; step < count; step += all.back().lanes.count) {
          Point& point = all.emplace_back(outer);
          const int lanes = axis == column_ && count - step >= lanes_ ? lanes_ : 1;
          point.lanes = {tile.origin[axis] + step, lanes};
          point.axes[axis] = point.lanes.index();
        }
      }
      points = std::move(all);
    }
    return points;
  }

  void emit_map(const Region& tile) {
    for (Point& point : points_of(tile))
      out_.vectorizer.store(stage_, point, out_.evaluate(stage_.value, point));
  }

  void emit_sums(const Sum& sum, const Region& tile) {
    loops::Builder& builder = out_.builder;
    points_ = points_of(tile);
    tiled_.clear();
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (tile.extents[axis] != 1) tiled_.push_back(axes_[axis]);
    }
    totals_.clear();
    for (Point point : points_) {
      totals_.push_back(
          builder.declare(builder.broadcast(out_.evaluate(sum.initial, point), point.lanes.count)));
    }
    add_terms(sum, {});
    for (size_t i = 0; i < points_.size(); ++i)
      out_.finish(stage_, sum, points_[i], axes_.empty() ? 0 : axes_[column_.value_or(0)],
                  builder.get(totals_[i]));
  }

  /// `outer` has the values of the first few variables.
  void add_terms(const Sum& sum, const Indices& outer) {
    const Shape extents = extents_of_leaves(sum.variables);
    if (outer.size() + 1 < extents.size()) {
      const auto go_on = [&](const Sym& index) { add_terms(sum, joined(outer, {index})); };
      const Sym steps = product(std::span(extents).subspan(outer.size())) * std::ssize(points_);
      if (steps.value() > kMaxUnrolledSteps)
        return out_.builder.loop("r", extents[outer.size()], go_on);
      for (int64_t index = 0; index < extents[outer.size()].value(); ++index) go_on(index);
      return;
    }
    const Indices known(sum.variables.begin(), sum.variables.begin() + std::ssize(outer));
    const int64_t terms = extents.empty() ? 1 : extents.back().value();
    const int64_t most =
        std::clamp<int64_t>(kMaxUnrolledSteps / std::ssize(points_), 1, kMaxUnrolledTerms);
    out_.hoist_guard(sum.term, points_[0].with(known, outer), known, tiled_, [&](const Expr& term) {
      if (term == identity_of(sum.op, term.dtype())) return;
      for_each_run(out_.builder, "r", terms, even_size(terms, most),
                   [&](const Sym& first, int count) { add_run(sum, term, outer, first, count); });
    });
  }

  /// One term of one sum.
  struct Step {
    size_t total = 0;
    Point point;
  };

  /// A window's steps go in the order of its input, so each element is loaded, used and forgotten.
  void sort_by_input(std::vector<Step>& steps, const Expr& term) const {
    const std::optional<expr::Read> read = out_.activation_of(term);
    if (!read || !column_ || sizes_[*column_] > lanes_) return;
    const auto offset = [&](const Step& step) {
      return out_.vectorizer.offset(read->buffer, read->indices, step.point);
    };
    const Sym first = offset(steps.front());
    if (std::ranges::all_of(steps,
                            [&](const Step& step) { return (offset(step) - first).is_constant(); }))
      std::ranges::stable_sort(steps, {},
                               [&](const Step& step) { return (offset(step) - first).value(); });
  }

  void add_run(const Sum& sum, const Expr& term, const Indices& outer, const Sym& first,
               int count) {
    loops::Builder& builder = out_.builder;
    std::vector<Step> steps;
    for (int index = 0; index < count; ++index) {
      for (size_t i = 0; i < points_.size(); ++i)
        steps.push_back({i, points_[i].with(sum.variables, joined(outer, {first + index}))});
    }
    sort_by_input(steps, term);
    std::vector<Temp> totals;
    totals.reserve(totals_.size());
    for (const loops::Register& total : totals_) totals.push_back(builder.get(total));

    if (sum.op == Op::Add && is_integer(term.dtype()) && !out_.activation_of(term)) {
      // Padding adds the same to all the sums, so it is added up once.
      std::vector<std::optional<Temp>> padding(totals.size());
      for (auto& [i, point] : steps) {
        const Temp value = out_.evaluate(term, point);
        padding[i] = padding[i] ? builder.apply(Op::Add, value.dtype, {*padding[i], value}) : value;
      }
      for (size_t i = 0; i < totals.size(); ++i)
        totals[i] = builder.apply(Op::Add, term.dtype(), {totals[i], padding[i].value()});
    } else {
      for (auto& [i, point] : steps) totals[i] = combine(sum.op, totals[i], term, point);
    }
    for (size_t i = 0; i < totals.size(); ++i) builder.set(totals_[i], totals[i]);
  }

  Temp combine(Op op, Temp total, const Expr& term, Point& point) {
    if (const auto* guard = term.as<expr::Guard>()) {
      const Conditions open = point.lanes.classify(point.resolve(guard->conditions));
      if (open.uniform.empty() && open.varying.empty())
        return combine(op, total, term.argument(0), point);
      if (open.uniform == Indices{-1}) return combine(op, total, term.argument(1), point);
    }
    if (term == identity_of(op, term.dtype())) return total;
    if (op != Op::Add || !term.is(Op::Mul))
      return out_.builder.apply(op, total.dtype, {total, out_.evaluate(term, point)});
    const Temp left = out_.evaluate(term.argument(0), point);
    const Temp right = out_.evaluate(term.argument(1), point);
    return out_.builder.apply(Op::MulAdd, total.dtype, {left, right, total});
  }

  Emitter& out_;
  const Stage& stage_;
  const Region& region_;
  std::optional<Sum> sum_;
  Indices axes_;
  Extents sizes_;  ///< Of a tile, along each axis.
  std::optional<int> column_;
  std::optional<int> peeled_;
  bool peels_positions_ = false;  ///< Rather than whole tiles.
  int lanes_ = 1;
  // Of the tile that is being written.
  Indices tiled_;  ///< The axes along which it has several points.
  std::vector<Point> points_;
  std::vector<loops::Register> totals_;
};

}  // namespace

void emit_nest(Emitter& out, const Stage& stage, const Region& region) {
  Nest(out, stage, region).emit();
}

}  // namespace ferrule::micro
