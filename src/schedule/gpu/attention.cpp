// The grid of attention.
#include "schedule/gpu/attention.hpp"

#include <array>
#include <map>

namespace ferrule::gpu {
namespace {

constexpr int kTileKeys = 64;

class AttentionWriter {
 public:
  AttentionWriter(Emitter& out, const Attention& plan)
      : out_(out),
        builder_(out.builder),
        plan_(plan),
        result_(plan.result),
        shape_(plan.shape),
        score_shape_{shape_.rows, kTileKeys, shape_.row_workers, shape_.column_workers},
        keys_(count_of(result_.terms)),
        queries_panel_(Panel::make(out, DType::F32, shape_.rows, shape_.terms(), false)),
        keys_panel_(Panel::make(out, DType::F32, kTileKeys, shape_.terms(), false)),
        weights_panel_(Panel::make(out, DType::F32, shape_.rows, kTileKeys, false)),
        values_panel_(Panel::make(out, DType::F32, shape_.columns, shape_.terms(), false)) {}

  void write() {
    const Stage& stage = out_.kernel.stages[plan_.stage];
    const Sym rows = count_of(result_.rows);
    const Shape blocks{count_of(result_.batch), ceil_div(rows, shape_.rows),
                       ceil_div(count_of(result_.columns), shape_.columns)};
    builder_.grid(product(blocks), shape_.threads(), [&](const Sym& block, const Sym& thread) {
      thread_ = thread;
      place_ = out_.unflattened(block, blocks);
      origin_ = spread(origin_of(stage.domain), result_.batch, place_[0]);
      const Tile result(out_, shape_, DType::F32, thread);
      for (const Sym& row : result.rows())
        rows_[row] =
            spread(origin_, result_.rows, out_.clamped("row", place_[1] * shape_.rows + row, rows));
      for (int sweep = 0; sweep < plan_.sweeps; ++sweep) write_sweep(sweep, result);
      for (const auto& [row, vector, value] : result.pieces()) {
        store_piece(out_, stage, result_, rows_.at(row),
                    {place_[1] * shape_.rows + row,
                     place_[2] * (shape_.columns / value.lanes) + vector, value});
      }
    });
  }

 private:
  /// Some neighbouring scores of one of the thread's rows.
  struct Scores {
    Tile::Piece piece;
    Sym remaining;  ///< How many keys follow the first.
    Point point;
  };

  std::vector<Scores> compute_scores(const Sym& tile) {
    const Product& factors = plan_.score_factors;
    const std::array feeders{
        Feeder(out_, {factors.left, factors.rows, factors.terms, origin_, place_[1]},
               queries_panel_, thread_, shape_.threads()),
        Feeder(out_, {factors.right, factors.columns, factors.terms, origin_, tile}, keys_panel_,
               thread_, shape_.threads())};
    const Tile sums(out_, score_shape_, DType::F32, thread_);
    sums.multiply(queries_panel_, keys_panel_, feeders, 0,
                  ceil_div(count_of(factors.terms), shape_.terms()));

    const Stage& definition = plan_.scores.definition;
    std::vector<Scores> scores;
    for (Tile::Piece& piece : sums.pieces()) {
      const int lanes = piece.value.lanes;
      const Sym vector = tile * (kTileKeys / lanes) + piece.vector;
      Point point = spread(rows_.at(piece.row), result_.terms,
                           out_.clamped("keys", vector, ceil_div(keys_, lanes)), lanes);
      point.values[Sum(definition).node.identity()] = piece.value;
      piece.value = out_.vectorizer.evaluate(definition.value, point);
      scores.push_back({piece, keys_ - 1 - vector * lanes, std::move(point)});
    }
    return scores;
  }

  /// A value for each of some scores, with `fill` past the last key.
  Temp evaluate(const Expr& value, const Scores& scores, Scalar fill) {
    Point point = scores.point.with({}, {});
    point.registers = rows_.at(scores.piece.row).registers;
    point.registers[plan_.scores.definition.buffer] = scores.piece.value;
    const Temp result =
        builder_.broadcast(out_.vectorizer.evaluate(value, point), point.lanes.count);
    return out_.where(scores.remaining, result, fill, 1);
  }

  void add_weighted_values(const Sym& tile, const std::vector<Scores>& scores, const Tile& result) {
    for (const Scores& some : scores) {
      const Temp weights = evaluate(result_.left, some, Scalar::real(DType::F32, 0));
      weights_panel_.store(out_, some.piece.row, some.piece.vector * weights.lanes, weights, true);
    }
    const Feeder values(out_, {result_.right, result_.columns, result_.terms, origin_, place_[2]},
                        values_panel_, thread_, shape_.threads());
    const int steps = kTileKeys / shape_.terms();
    result.multiply(weights_panel_, values_panel_, {&values, 1}, tile * steps, steps);
  }

  void write_sweep(int sweep, const Tile& result) {
    struct Total {
      const Stage& stage;
      Sum sum;
      Scalar identity;
      std::map<Sym, Register, SymLess> of_row;
    };
    std::vector<Total> totals;
    for (const Attention::Part& part : plan_.totals) {
      if (part.sweep != sweep) continue;
      const Sum sum(part.definition);
      Total& total =
          totals.emplace_back(Total{part.definition, sum, identity_of(sum.op, sum.node.dtype())});
      for (const auto& [row, point] : rows_)
        total.of_row[row] = builder_.declare(builder_.literal(total.identity));
    }

    const Sym tiles = ceil_div(keys_, kTileKeys);
    builder_.loop("tile", tiles, [&](const Sym& tile) {
      // One tile of scores stays in registers from sweep to sweep.
      if (sweep == 0 || tiles != 1) scores_ = compute_scores(tile);
      for (const auto& [stage, sum, identity, of_row] : totals) {
        for (const Scores& some : scores_) {
          const Register total = of_row.at(some.piece.row);
          const Temp more = builder_.reduce_lanes(sum.op, evaluate(sum.term, some, identity));
          builder_.set(total, builder_.apply(sum.op, total.dtype, {builder_.get(total), more}));
        }
      }
      if (sweep == plan_.sweeps - 1) add_weighted_values(tile, scores_, result);
    });

    for (const auto& [stage, sum, identity, of_row] : totals) {
      std::vector<Temp> parts;
      for (const auto& [row, total] : of_row) parts.push_back(builder_.get(total));
      const Temp whole = builder_.across(sum.op, builder_.pack(parts), shape_.column_workers);
      int lane = 0;
      for (auto& [row, point] : rows_) {
        Point place = point.with({}, {});
        place.values[sum.node.identity()] = builder_.slice(whole, lane++, 1);
        point.registers[stage.buffer] = out_.vectorizer.evaluate(stage.value, place);
      }
    }
  }

  Emitter& out_;
  loops::Builder& builder_;
  const Attention& plan_;
  const Product& result_;
  TileShape shape_;
  TileShape score_shape_;
  Sym keys_;
  Panel queries_panel_;
  Panel keys_panel_;
  Panel weights_panel_;
  Panel values_panel_;

  Sym thread_;
  Indices place_;  ///< The block's batch, and its tile among the rows and the columns.
  Point origin_;
  /// The thread's, by their places in the tile, with their totals.
  std::map<Sym, Point, SymLess> rows_;
  std::vector<Scores> scores_;
};

}  // namespace

void emit(Emitter& out, const Attention& plan) { AttentionWriter(out, plan).write(); }

}  // namespace ferrule::gpu
