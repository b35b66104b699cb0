#include "schedule/cpu/reduction.hpp"

#include <algorithm>

#include "schedule/cpu/splitting.hpp"

namespace ferrule::cpu {
namespace {

using loops::Register;
using loops::Temp;

/// A running sum loses the low bits of its terms as it grows, so an accumulator of a long one takes
/// about this many terms and is then added to a total.
constexpr int64_t kBlockTerms = 512;

/// Variables that one loop runs over, in row-major order.
struct Dimension {
  Indices variables;
  Shape extents;

  Point at(const Point& point, const Sym& index) const {
    return point.with(variables, unflatten(index, extents));
  }
};

class ReductionEmitter {
 public:
  ReductionEmitter(const Vectorizer& vectorizer, const Plan& plan, const Expr& reduction,
                   const TurnHook& each_turn)
      : vectorizer_(vectorizer),
        builder_(vectorizer.builder()),
        plan_(plan),
        reduction_(reduction),
        op_(reduction.as<expr::Reduction>()->op),
        identity_(identity_of(op_, reduction.dtype())),
        term_(reduction.argument(0)),
        each_turn_(each_turn),
        vectors_(plan.vectors) {
    // Terms that are left out need not be computed.
    if (const auto* guard = term_.as<expr::Guard>();
        guard != nullptr && term_.argument(1) == identity_) {
      guards_ = guard->conditions;
      term_ = reduction.argument(0).argument(0);
    }
  }

  void run(std::vector<Point>& points) {
    find_dimensions(at_first_member(points.front()));
    for (int set = 0; set < plan_.accumulators; ++set) {
      for (const Point& point : points) totals_.push_back(declare(point.lanes.count));
    }
    if (!plan_.lane_axis) {
      FERRULE_ASSERT(points.size() == 1);
      cross_short_rows();
      for (int vector = 0; vector < vectors_; ++vector) partials_.push_back(declare(plan_.lanes));
    }

    emit_loops(0, 0, points);

    if (!partials_.empty()) {
      Temp total = builder_.get(partials_.front());
      for (size_t i = 1; i < partials_.size(); ++i)
        total = combine(total, builder_.get(partials_[i]));
      fold_into(totals_.front(), builder_.reduce_lanes(op_, total));
    }
    for (size_t i = points.size(); i < totals_.size(); ++i)
      fold_into(totals_[i % points.size()], builder_.get(totals_[i]));
    for (size_t i = 0; i < points.size(); ++i)
      points[i].values.emplace(reduction_.identity(), builder_.get(totals_[i]));
  }

 private:
  Register declare(int lanes) { return builder_.declare(builder_.literal(identity_, lanes)); }
  Temp combine(Temp a, Temp b) { return builder_.apply(op_, a.dtype, {a, b}); }
  void fold_into(Register total, Temp value) {
    builder_.set(total, combine(builder_.get(total), value));
  }

  /// The variable that a dot product runs over.
  const Sym& member() const { return reduction_.as<expr::Reduction>()->variables.back(); }

  Point at_first_member(const Point& point) const {
    return plan_.dots.terms > 1 ? point.with({member()}, {0}) : point;
  }

  /// Each lane becomes a run of lanes, with one for each member.
  Point with_members_in_lanes(const Point& point) const {
    const int terms = plan_.dots.terms;
    Lanes lanes{0, point.lanes.count * terms};
    const Substitution spread = leaf_to(point.lanes.lane(), lanes.lane() / terms);
    lanes.active = substitute(point.lanes.active, spread);
    Point result = point.with({member()}, {lanes.lane() % terms});
    result.axes = substitute(point.axes, spread);
    result.lanes = std::move(lanes);
    return result;
  }

  Temp add_dot(Temp sums, const Point& point) const {
    const expr::Read& left = *term_.argument(0).argument(0).as<expr::Read>();
    const Sym first = vectorizer_.offset(left.buffer, left.indices, at_first_member(point));
    const Temp lefts =
        builder_.load(left.buffer, first, plan_.dots.left_type, plan_.dots.terms, {});
    Point members = with_members_in_lanes(point);
    return builder_.dot(sums, lefts, vectorizer_.evaluate(term_.argument(1).argument(0), members));
  }

  Temp add_term(Temp before, Point& point) {
    if (plan_.dots.terms > 1) return add_dot(before, point);
    return vectorizer_.accumulate(op_, before, term_, point);
  }

  /// Joins neighbouring variables into one loop wherever they step through memory as one would.
  void find_dimensions(const Point& point) {
    Indices variables = reduction_.as<expr::Reduction>()->variables;
    if (plan_.dots.terms > 1) variables.pop_back();
    for (auto variable = variables.rbegin(); variable != variables.rend(); ++variable) {
      const Dimension single{{*variable}, {variable->atom()->extent()}};
      if (!dimensions_.empty() && !plan_.row_by_row) {
        Dimension& inner = dimensions_.front();
        Dimension both{joined(single.variables, inner.variables),
                       joined(single.extents, inner.extents)};
        const Sym probe = builder_.variable("probe", product(both.extents));
        if (vectorizer_.is_linear(reduction_, both.at(point, probe), probe)) {
          inner = std::move(both);
          continue;
        }
      }
      dimensions_.insert(dimensions_.begin(), single);
    }
    if (dimensions_.empty()) dimensions_.emplace_back();
  }

  /// Joins an innermost loop that is too short to fill a vector with the next, however they step.
  void cross_short_rows() {
    while (dimensions_.size() > 1 && is_unconditional(reduction_)) {
      const Dimension inner = dimensions_.back();
      Dimension& outer = *(dimensions_.end() - 2);
      const std::optional<int> vectors =
          vectors_across_rows(product(inner.extents), plan_.lanes, plan_.vectors);
      if (!vectors || !is_static(outer.extents)) return;
      outer = {joined(outer.variables, inner.variables), joined(outer.extents, inner.extents)};
      dimensions_.pop_back();
      vectors_ = *vectors;
    }
  }

  void emit_loops(size_t depth, const Sym& before, const std::vector<Point>& points) {
    const Dimension& dimension = dimensions_[depth];
    const Sym extent = product(dimension.extents);
    if (depth + 1 < dimensions_.size()) {
      return builder_.loop("k", extent, [&](const Sym& index) {
        std::vector<Point> inner;
        inner.reserve(points.size());
        for (const Point& point : points) inner.push_back(dimension.at(point, index));
        emit_loops(depth + 1, before * extent + index, inner);
      });
    }
    const int64_t block = kBlockTerms * (plan_.lane_axis ? 1 : plan_.lanes * vectors_);
    if (!is_long_sum(block)) return emit_terms(dimension, 0, extent, before * extent, points);
    if (extent.highest() <= 2 * block)
      return as_block([&] { emit_terms(dimension, 0, extent, before * extent, points); });
    builder_.loop("block", ceil_div(extent, block), [&](const Sym& number) {
      const Sym first = number * block;
      as_block([&] {
        emit_terms(dimension, first, min(extent - first, block), before * extent, points);
      });
    });
  }

  bool is_long_sum(int64_t block) const {
    Sym terms = 1;
    for (const Dimension& dimension : dimensions_) terms *= product(dimension.extents);
    return plan_.kind == "reduce" && op_ == Op::Add && reduction_.dtype() == DType::F32 &&
           terms.highest() > 2 * block;
  }

  /// Runs `body` on accumulators of its own, and adds those to the present ones.
  void as_block(const std::function<void()>& body) {
    std::vector<Register>& sums = plan_.lane_axis ? totals_ : partials_;
    const std::vector<Register> outer = sums;
    for (Register& sum : sums) sum = declare(sum.lanes);
    body();
    for (size_t i = 0; i < outer.size(); ++i) fold_into(outer[i], builder_.get(sums[i]));
    sums = outer;
  }

  /// Some terms of the innermost dimension. `before` counts those of the outer ones' earlier turns.
  void emit_terms(const Dimension& dimension, const Sym& first, const Sym& extent,
                  const Sym& before, const std::vector<Point>& points) {
    if (!plan_.lane_axis) return emit_vector_terms(dimension, first, extent, points.front());
    // A loop of fewer than three turns is not worth having.
    const int unroll = extent.highest() < int64_t{3} * plan_.unroll
                           ? static_cast<int>(extent.highest())
                           : plan_.unroll;
    for_each_span(builder_, {"k", extent, unroll}, [&](Span span) {
      span.first += first;
      if (each_turn_) each_turn_(before + span.first, span.count);
      emit_turn(dimension, span, points);
    });
  }

  struct Update {
    Register total;
    Point point;
    std::vector<Sym> guards;
  };

  Update update_at(Register total, Point point) const {
    std::vector<Sym> guards = point.resolve(guards_);
    return {total, std::move(point), std::move(guards)};
  }

  void emit_turn(const Dimension& dimension, const Span& span, const std::vector<Point>& points) {
    std::vector<Update> updates;
    for (size_t i = 0; i < points.size() * span.count; ++i) {
      const size_t point = plan_.row_by_row ? i / span.count : i % points.size();
      const size_t term = plan_.row_by_row ? i % span.count : i / points.size();
      updates.push_back(
          update_at(totals_[term % plan_.accumulators * points.size() + point],
                    dimension.at(points[point], span.first + static_cast<int64_t>(term))));
    }

    // Guards that the whole turn shares, such as a window's row being inside, are tested once.
    std::vector<Sym> shared = updates.front().guards;
    std::erase_if(shared, [&](const Sym& guard) {
      return std::ranges::any_of(updates, [&](const Update& update) {
        return depends_on(guard, update.point.lanes.lane()) ||
               std::ranges::count(update.guards, guard) == 0;
      });
    });
    builder_.branch(shared, [&] {
      for (size_t i = 0; i < updates.size(); ++i) {
        Update& update = updates[i];
        std::erase_if(update.guards,
                      [&](const Sym& guard) { return std::ranges::count(shared, guard) > 0; });
        emit_update(update);
        if (needs_fence(i + 1, points.size())) builder_.fence();
      }
    });
  }

  /// A tile has few registers to spare, so loads that were moved up from a later term would spill.
  /// With none to spare, so would the next row's.
  bool needs_fence(size_t updates_done, size_t points) const {
    if (plan_.kind != "dense" && plan_.kind != "grouped") return false;
    const bool is_full = std::ssize(totals_) == plan_.registers_for_sums;
    return updates_done % (is_full ? plan_.vectors : points) == 0;
  }

  /// The vectors run along the reduction, into partial results that are combined at the end.
  void emit_vector_terms(const Dimension& dimension, const Sym& first, const Sym& extent,
                         const Point& point) {
    for_each_vectors(
        builder_, {"k", extent, vectors_}, plan_.lanes, [&](const std::vector<Lanes>& vectors) {
          for (size_t i = 0; i < vectors.size(); ++i) {
            const Lanes& lanes = vectors[i];
            const bool is_full = lanes.count == plan_.lanes;
            Update update = update_at(is_full ? partials_[i] : declare(lanes.count),
                                      dimension.at(point, first + lanes.index()));
            update.point.lanes = {lanes.first, lanes.count};
            update.guards = joined(update.guards, lanes.active);
            emit_update(update);
            if (!is_full)
              fold_into(totals_.front(), builder_.reduce_lanes(op_, builder_.get(update.total)));
          }
        });
  }

  void emit_update(Update& update) {
    Lanes& lanes = update.point.lanes;
    const Conditions conditions = lanes.classify(update.guards);
    const std::vector<Sym>& varying = conditions.varying;
    lanes.active = joined(lanes.active, varying);
    builder_.branch(conditions.uniform, [&] {
      const Temp before = builder_.get(update.total);
      Temp after = add_term(before, update.point);
      if (!varying.empty())
        after = builder_.apply(Op::Select, before.dtype,
                               {vectorizer_.mask(varying, lanes), after, before});
      builder_.set(update.total, after);
    });
  }

  const Vectorizer& vectorizer_;
  loops::Builder& builder_;
  const Plan& plan_;
  const Expr& reduction_;
  Op op_;
  Scalar identity_;
  Expr term_;
  std::vector<Sym> guards_;
  const TurnHook& each_turn_;
  int vectors_;  ///< Where they run along the reduction.
  std::vector<Dimension> dimensions_;
  /// One for each point, and as many again for each further accumulator.
  std::vector<Register> totals_;
  std::vector<Register> partials_;
};

}  // namespace

void emit_reduction(const Vectorizer& vectorizer, const Plan& plan, const Expr& reduction,
                    std::vector<Point>& points, const TurnHook& each_turn) {
  ReductionEmitter(vectorizer, plan, reduction, each_turn).run(points);
}

}  // namespace ferrule::cpu
