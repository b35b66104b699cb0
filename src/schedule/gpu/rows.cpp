// The grid of a team of rows.
#include "schedule/gpu/rows.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace ferrule::gpu {
namespace {

/// A row is written out turn by turn, so that every sweep shares its loads, up to this many turns
/// and while a thread holds no more elements.
constexpr int64_t kMaxUnrolledTurns = 16;
constexpr int64_t kMaxHeldElements = 128;
/// In turns of a long row's loop.
constexpr int64_t kStretch = 128;

class RowWriter {
 public:
  RowWriter(Emitter& out, const Rows& plan)
      : out_(out),
        builder_(out.builder),
        plan_(plan),
        row_lanes_(plan.is_across ? plan.lanes : 1),
        column_lanes_(plan.is_across ? 1 : plan.lanes),
        rows_(plan.row_vectors()),
        columns_(plan.column_vectors()),
        turns_(ceil_div(columns_, plan.threads)),
        block_rows_(plan.block_rows()) {}

  void write() {
    builder_.grid(
        ceil_div(rows_, block_rows_), kBlockThreads, [&](const Sym& block, const Sym& thread) {
          thread_ = thread;
          slot_ = plan_.is_across ? thread % block_rows_ : thread / plan_.threads;
          part_ = plan_.is_across ? thread / block_rows_ : thread % plan_.threads;
          const Sym row = block * block_rows_ + slot_;
          has_row_ = rows_ - 1 - row;
          const Point origin{Indices(out_.kernel.stages[plan_.members[0].stage].domain.size() +
                                     plan_.column_leaves.size())};
          row_ = spread(origin, plan_.row_leaves, out_.clamped("row", row, rows_), row_lanes_);
          for (int64_t turn = 0; is_unrolled() && turn < turns_.value(); ++turn)
            unrolled_.push_back(turn_at(turn));
          const int last = std::ranges::max(plan_.members, {}, &Rows::Member::sweep).sweep;
          for (int sweep = 0; sweep <= last; ++sweep) write_sweep(sweep);
        });
  }

 private:
  using Members = std::vector<const Rows::Member*>;
  using Sums = std::map<size_t, Register>;  ///< By stage.

  struct Turn {
    Point point;
    Sym exists;  ///< Negative past the end of the row.
  };

  bool is_unrolled() const {
    if (!turns_.is_constant() || turns_.value() > kMaxUnrolledTurns) return false;
    std::set<int> held;
    for (const Rows::Member& member : plan_.members) {
      for (const expr::Read& read : reads_in(stage_of(member).value)) {
        if (typical(out_.kernel.buffers[read.buffer].type.shape) >=
            typical({plan_.rows(), plan_.columns()}))
          held.insert(read.buffer);
      }
    }
    return turns_.value() <= kLoopTurns ||
           turns_.value() * plan_.lanes * std::ssize(held) <= kMaxHeldElements;
  }

  const Stage& stage_of(const Rows::Member& member) const {
    return out_.kernel.stages[member.stage];
  }

  Turn turn_at(const Sym& turn) {
    const Sym column = turn * plan_.threads + part_;
    return {
        spread(row_, plan_.column_leaves, out_.clamped("column", column, columns_), column_lanes_),
        columns_ - 1 - column};
  }

  /// Sweeps the row. A long one goes in stretches, each with sums of its own, so that the rounding
  /// of a total grows little with its length.
  void sweep_row(const Members& members, const Sums& sums) {
    if (is_unrolled()) return take_turns(members, sums, unrolled_);
    const auto loop = [&](const Sums& into, const Sym& first, const Sym& count) {
      builder_.loop("turn", count, [&](const Sym& turn) {
        std::vector<Turn> turns;
        turns.reserve(kLoopTurns);
        for (int i = 0; i < kLoopTurns; ++i)
          turns.push_back(turn_at((first + turn) * kLoopTurns + i));
        take_turns(members, into, turns);
      });
    };
    const Sym count = ceil_div(turns_, kLoopTurns);
    if (count.highest() <= kStretch || sums.empty()) return loop(sums, 0, count);
    builder_.loop("stretch", ceil_div(count, kStretch), [&](const Sym& stretch) {
      const Sums own = start_sums(members);
      const Sym first = stretch * kStretch;
      loop(own, first,
           builder_.bind("turns", builder_.index(min(count - first, kStretch)), kStretch + 1));
      for (const auto& [stage, total] : sums) {
        builder_.set(total, builder_.apply(Sum(out_.kernel.stages[stage]).op, total.dtype,
                                           {builder_.get(total), builder_.get(own.at(stage))}));
      }
    });
  }

  Sums start_sums(const Members& members) {
    Sums sums;
    for (const Rows::Member* member : members) {
      if (!reduction_of(stage_of(*member))) continue;
      const Sum sum(stage_of(*member));
      sums[member->stage] =
          builder_.declare(builder_.literal(identity_of(sum.op, sum.node.dtype()), plan_.lanes));
    }
    return sums;
  }

  void take_turns(const Members& members, const Sums& sums, std::span<const Turn> turns) {
    for (const Rows::Member* member : members) {
      if (sums.contains(member->stage)) add_terms(*member, sums.at(member->stage), turns);
    }
    store_columns(members, turns);
  }

  Point point_of(const Rows::Member& member, const Point& place) const {
    Point point{place.resolve(member.axes), {}, place.lanes, {}, totals_};
    return member.variables.empty()
               ? point
               : point.with(Sum(stage_of(member)).variables, place.resolve(member.variables));
  }

  void write_sweep(int sweep) {
    Members members;
    for (const Rows::Member& member : plan_.members) {
      if (member.sweep == sweep) members.push_back(&member);
    }
    const Sums sums = start_sums(members);
    sweep_row(members, sums);
    for (const Rows::Member* member : members) {
      if (member->has_columns) continue;
      const Stage& stage = stage_of(*member);
      Point point{row_.resolve(member->axes), {}, row_.lanes, {}, totals_};
      if (sums.contains(member->stage)) {
        const Sum sum(stage);
        point.values[sum.node.identity()] = combine(sum.op, builder_.get(sums.at(member->stage)));
      }
      const Temp value = totals_[stage.buffer] = out_.vectorizer.evaluate(stage.value, point);
      if (out_.is_stored(stage))
        builder_.branch({has_row_, -part_}, [&] { out_.vectorizer.store(stage, point, value); });
    }
  }

  void add_terms(const Rows::Member& member, Register target, std::span<const Turn> turns) {
    const Sum sum(stage_of(member));
    Temp total = builder_.get(target);
    for (const Turn& turn : turns) {
      Point point = point_of(member, turn.point);
      const Temp more = out_.vectorizer.accumulate(sum.op, total, sum.term, point);
      total = always_at_most(0, turn.exists)
                  ? more
                  : builder_.apply(Op::Select, total.dtype,
                                   {builder_.mask(turn.exists, 0, 1), more, total});
    }
    builder_.set(target, total);
  }

  /// An output may be in an input's memory, so all the loads come first.
  void store_columns(const Members& members, std::span<const Turn> turns) {
    std::vector<std::tuple<const Stage*, Sym, Point, Temp>> results;
    for (const Turn& turn : turns) {
      for (const Rows::Member* member : members) {
        if (!member->has_columns) continue;
        Point point = point_of(*member, turn.point);
        const Temp value = out_.vectorizer.evaluate(stage_of(*member).value, point);
        results.emplace_back(&stage_of(*member), turn.exists, std::move(point), value);
      }
    }
    for (const auto& [stage, exists, point, value] : results)
      builder_.branch({has_row_, exists}, [&] { out_.vectorizer.store(*stage, point, value); });
  }

  /// Gives all of a row's threads its total: through the warp, and then through the block's memory.
  Temp combine(Op op, Temp value) {
    const int in_warp = plan_.is_across ? 1 : std::min(plan_.threads, loops::kWarpThreads);
    if (!plan_.is_across) value = builder_.across(op, builder_.reduce_lanes(op, value), in_warp);
    const int parts = plan_.threads / in_warp;
    if (parts == 1) return value;

    const auto [entry, is_new] = partials_.try_emplace(value.dtype);
    if (is_new)
      entry->second =
          out_.add_shared("partials", value.dtype, int64_t{parts} * block_rows_ * value.lanes);
    const int buffer = entry->second;
    const auto offset = [&](const Sym& part) { return (part * block_rows_ + slot_) * value.lanes; };
    const auto load = [&](const Sym& part) {
      return builder_.load(buffer, offset(part), value.dtype, value.lanes, std::nullopt);
    };
    builder_.branch({-(thread_ % in_warp)},
                    [&] { builder_.store(buffer, offset(part_ / in_warp), value, std::nullopt); });
    builder_.barrier({buffer});
    const Register total = builder_.declare(load(0));
    builder_.loop("part", parts - 1, [&](const Sym& part) {
      builder_.set(total, builder_.apply(op, value.dtype, {builder_.get(total), load(part + 1)}));
    });
    builder_.barrier({buffer});
    return builder_.get(total);
  }

  Emitter& out_;
  loops::Builder& builder_;
  const Rows& plan_;
  int row_lanes_;
  int column_lanes_;
  // In vectors.
  Sym rows_;
  Sym columns_;
  Sym turns_;
  int block_rows_;

  Sym thread_;
  Sym slot_;  ///< The thread's row among its block's.
  Sym part_;  ///< The thread among its row's.
  Sym has_row_;
  Point row_;
  std::vector<Turn> unrolled_;
  std::map<int, Temp> totals_;  ///< The rows' values so far, by buffer.
  std::map<DType, int> partials_;
};

}  // namespace

void emit(Emitter& out, const Rows& rows) { RowWriter(out, rows).write(); }

}  // namespace ferrule::gpu
