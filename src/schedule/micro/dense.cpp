#include "schedule/micro/dense.hpp"

#include <algorithm>
#include <array>

#include "schedule/leaves.hpp"
#include "schedule/micro/panels.hpp"
#include "schedule/micro/staging.hpp"
#include "schedule/micro/tables.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::micro {
namespace {

using loops::Temp;

/// Several rows are staged only if they fit in this.
constexpr int64_t kMaxStagedBytes = 8 << 10;
constexpr int64_t kMaxUnrolledDots = 128;

struct Tile {
  int rows = 1;
  int columns = 1;
};

/// A stage's sum as a matrix product. Each axis is one of three kinds.
struct Product {
  Expr left;
  Expr weights;
  std::vector<int> outer;  ///< The weights vary along these too, as they do between groups.
  std::vector<int> rows;
  int column = 0;
};

/// The last axis has the extent 1, and is the column of weights that have only one.
std::optional<Product> match_product(const Emitter& out, const Sum& sum, const Indices& axes,
                                     const Region& region) {
  if (out.core == Core::Portable || sum.op != Op::Add || sum.term.dtype() != DType::I32 ||
      sum.variables.empty())
    return std::nullopt;
  const auto* guarded = sum.term.as<expr::Guard>();
  const Expr zero = sum.term.like(0);
  const Expr& term = guarded != nullptr ? sum.term.argument(0) : sum.term;
  if (!term.is(Op::Mul) || (guarded != nullptr && sum.term.argument(1) != zero))
    return std::nullopt;
  Product product{
      guard(guarded != nullptr ? guarded->conditions : Indices(), term.argument(0), zero),
      term.argument(1)};
  Ranges range(out.layer);
  if (!is_constant(out.layer, product.weights) || !range(product.weights).fits(DType::I8) ||
      !range(product.left).fits(Staging::type(out.core)) ||
      std::ranges::any_of(sum.variables,
                          [&](const Sym& r) { return !depends_on(product.weights, r); }))
    return std::nullopt;

  std::optional<int> column;
  for (int axis = 0; axis < axes.size(); ++axis) {
    (depends_on(product.weights, axes[axis]) ? product.outer : product.rows).push_back(axis);
    if (region.extents[axis] != 1 && depends_on(product.weights, axes[axis]) &&
        !depends_on(product.left, axes[axis]))
      column = axis;
  }
  if (!column && !product.outer.empty()) return std::nullopt;
  product.column = column.value_or(product.rows.back());
  std::erase(column ? product.outer : product.rows, product.column);
  return product;
}

/// A Cortex-M4 has registers for 8 sums. For each pair of terms it loads two rows at once, and
/// takes two or three instructions for the weights of two columns.
Tile choose_tile(Core core, int64_t positions, int64_t columns, int64_t terms) {
  if (core == Core::Helium) return {1, kLanes};
  constexpr std::array kTiles{Tile{1, 8}, Tile{2, 4}, Tile{3, 2}, Tile{4, 2}};
  return std::ranges::min(kTiles, {}, [&](Tile tile) {
    if (tile.rows > 1 && (tile.rows > positions || tile.rows * terms * 2 > kMaxStagedBytes))
      return INT64_MAX;
    const int64_t pairs = ceil_div(columns, 2);
    return ceil_div(positions, tile.rows) *
           (ceil_div(columns, tile.columns) * ceil_div(tile.rows, 2) + pairs * 3 +
            columns * tile.rows);
  });
}

class Dense {
 public:
  Dense(Emitter& out, const Stage& stage, const Region& region, Sum sum, Product product)
      : out_(out),
        builder_(out.builder),
        stage_(stage),
        region_(region),
        sum_(std::move(sum)),
        product_(std::move(product)),
        axes_(axes_of(stage.domain)),
        positions_(ferrule::product(select_items(region.extents, product_.rows)).value()),
        columns_(stage.domain[product_.column].value()),
        groups_(ceil_div(terms_per_point(stage).value(), Staging::group_size(out.core))),
        tile_(choose_tile(out.core, positions_, columns_, terms_per_point(stage).value())),
        staging_(out, product_.left, sum_.variables, tile_.rows),
        panels_(out.layer, out.core, product_.weights,
                {select_items(axes_, product_.outer), axes_[product_.column], sum_.variables},
                tile_.columns, Ranges(out.layer)(product_.left),
                [&](int64_t place) { return staging_.term_at(place); }) {}

  void emit() {
    staging_.clear_padding();
    const Shape outer = select_items(region_.extents, product_.outer);
    builder_.loop("group", product(outer), [&](const Sym& index) {
      Point point{region_.origin};
      advance(point, product_.outer, index);
      builder_.loop("tile", ceil_div(positions_, tile_.rows), [&](const Sym& tile) {
        // The last tile goes back over the one before, and so needs no code of its own.
        emit_rows(point, min(tile * tile_.rows, positions_ - tile_.rows));
      });
    });
  }

 private:
  /// Moves a point along some axes, to the `index`th of their positions in the region.
  void advance(Point& point, const std::vector<int>& axes, const Sym& index) const {
    const Indices steps = unflatten(index, select_items(region_.extents, axes));
    for (size_t i = 0; i < axes.size(); ++i) point.axes[axes[i]] += steps[i];
  }

  void emit_rows(const Point& origin, const Sym& first) {
    const auto position = [&](const Sym& row) {
      Point point = origin;
      advance(point, product_.rows, first + row);
      return point;
    };
    builder_.loop("row", tile_.rows, [&](const Sym& row) { staging_.gather(row, position(row)); });
    std::vector<Point> rows;
    rows.reserve(tile_.rows);
    for (int row = 0; row < tile_.rows; ++row) rows.push_back(position(row));
    for_each_run(builder_, "column", columns_, tile_.columns,
                 [&](const Sym& column, int count) { emit_tile(rows, column, count); });
  }

  Point in_columns(const Point& row, const Sym& first, int count) const {
    Point point = row;
    point.lanes = {first, count};
    point.axes[product_.column] = point.lanes.index();
    return point;
  }

  Temp initial(const Point& row, const Sym& column) {
    Point point = in_columns(row, column, 1);
    return out_.evaluate(sum_.initial, point);
  }

  void emit_tile(const std::vector<Point>& rows, const Sym& first, int columns) {
    std::vector<loops::Register> sums;  // By column, and then by row.
    for (int column = 0; column < columns; ++column) {
      for (const Point& row : rows)
        sums.push_back(
            builder_.declare(initial(row, first + column - (panels_.is_mixed(column) ? 1 : 0))));
    }
    const Sym matrix = flatten(select_items(rows[0].axes, product_.outer),
                               select_items(stage_.domain, product_.outer));
    const Panels::Panel panel{matrix, first, columns};
    const int64_t most = kMaxUnrolledDots / std::ssize(sums) / (out_.core == Core::Helium ? 4 : 1);
    // A run is even, since a word of the input may hold two groups.
    const int64_t size = groups_ <= most ? groups_ : 2 * even_size(groups_ / 2, most / 2);
    for_each_run(builder_, "step", groups_, size,
                 [&](const Sym& group, int count) { add_groups(rows, sums, panel, group, count); });

    // A mixed sum started as its neighbour did, so their difference has neither's bias.
    for (int column = 0; column < columns; ++column) {
      for (size_t row = 0; row < rows.size() && panels_.is_mixed(column); ++row) {
        const loops::Register& sum = sums[column * rows.size() + row];
        const Temp own = Panels::unmix(builder_, builder_.get(sum),
                                       builder_.get(sums[(column - 1) * rows.size() + row]));
        builder_.set(
            sum, builder_.apply(Op::Add, DType::I32, {initial(rows[row], first + column), own}));
      }
    }

    const Sym& leaf = axes_[product_.column];
    const int lanes = columns == kLanes && out_.is_vectorizable(stage_.value, leaf) ? kLanes : 1;
    for (int column = 0; column < columns; column += lanes) {
      for (size_t row = 0; row < rows.size(); ++row) {
        std::vector<Temp> totals;
        totals.reserve(lanes);
        for (int lane = 0; lane < lanes; ++lane)
          totals.push_back(builder_.get(sums[(column + lane) * rows.size() + row]));
        out_.finish(stage_, sum_, in_columns(rows[row], first + column, lanes), leaf,
                    builder_.pack(totals));
      }
    }
  }

  /// Whichever factor has fewer registers stays in them while the other passes through.
  void add_groups(const std::vector<Point>& rows, const std::vector<loops::Register>& sums,
                  const Panels::Panel& panel, const Sym& first, int count) {
    const auto height = static_cast<int>(rows.size());
    const int columns = panel.columns;
    std::vector<Temp> totals;
    totals.reserve(sums.size());
    for (const loops::Register& sum : sums) totals.push_back(builder_.get(sum));

    for (int step = 0; step < count; ++step) {
      const auto weights = [&](int column) {
        return panels_.group(builder_, panel, first + step, column);
      };
      const auto left = [&](int row) { return staging_.group(first, step, row, rows[row]); };
      for (int top = 0; top < height; top += 2) {
        const int bottom = std::min(top + 2, height);
        if (height > 2) std::ranges::for_each(identity_order(columns), weights);
        for (int row = top; row < bottom; ++row) left(row);
        for (int turn = 0; turn < columns; ++turn) {
          // A word is used as it is before it is widened, and so needs no second register.
          const int column = panels_.is_mixed(1) && (turn ^ 1) < columns ? turn ^ 1 : turn;
          for (int row = top; row < bottom; ++row) {
            Temp& total = totals[column * height + row];
            total = builder_.dot(total, left(row), weights(column));
          }
        }
      }
    }
    for (size_t i = 0; i < sums.size(); ++i) builder_.set(sums[i], totals[i]);
  }

  Emitter& out_;
  loops::Builder& builder_;
  const Stage& stage_;
  const Region& region_;
  Sum sum_;
  Product product_;
  Indices axes_;
  int64_t positions_;
  int64_t columns_;
  int64_t groups_;
  Tile tile_;
  Staging staging_;
  Panels panels_;
};

}  // namespace

bool emit_dense(Emitter& out, const Stage& stage, const Region& region) {
  const Stage wider{stage.buffer, joined(stage.domain, {1}), stage.position, stage.value};
  const Region all{joined(region.origin, {0}), joined(region.extents, {1})};
  const std::optional<Sum> sum = out.sum_of(stage);
  const std::optional<Product> product =
      sum ? match_product(out, *sum, axes_of(wider.domain), all) : std::nullopt;
  if (product) Dense(out, wider, all, *sum, *product).emit();
  return product.has_value();
}

}  // namespace ferrule::micro
