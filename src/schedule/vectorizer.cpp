#include "schedule/vectorizer.hpp"

#include <algorithm>

#include "support/overloaded.hpp"

namespace ferrule {

using loops::Temp;

Conditions Lanes::classify(const std::vector<Sym>& conditions) const {
  Conditions result;
  for (const Sym& condition : conditions) {
    if (condition.highest() < 0) return {{-1}, {}};
    if (always_at_most(0, condition)) continue;
    // An edge that falls between two vectors is the same for all the lanes of either.
    const Sym coarse = depends_on(condition, lane()) ? condition / count : condition;
    depends_on(coarse, lane()) ? result.varying.push_back(condition)
                               : result.uniform.push_back(coarse);
  }
  return result;
}

Indices Point::resolve(const Indices& indices) const {
  Indices result;
  result.reserve(indices.size());
  for (const Sym& index : indices) result.push_back(resolve(index));
  return result;
}

Sym Point::resolve(const Sym& index) const {
  return substitute(index, [&](const Atom& leaf) -> std::optional<Sym> {
    if (leaf.kind == Atom::Kind::Axis) return axes[leaf.number];
    const auto found =
        leaf.kind == Atom::Kind::Variable ? variables.find(leaf.number) : variables.end();
    return found != variables.end() ? std::optional(found->second) : std::nullopt;
  });
}

Point Point::with(const Indices& leaves, const Indices& indices) const {
  Point result{axes, variables, lanes, {}, registers};
  for (size_t i = 0; i < leaves.size(); ++i) {
    const Atom* leaf = leaves[i].atom();
    if (leaf == nullptr) continue;  // Its extent is 1.
    (leaf->kind == Atom::Kind::Axis ? result.axes[leaf->number] : result.variables[leaf->number]) =
        indices[i];
  }
  return result;
}

Point Point::in_lane(int lane) const {
  const Substitution fix = leaf_to(lanes.lane(), lane);
  Point result{
      substitute(axes, fix), variables, {0, 1, substitute(lanes.active, fix)}, {}, registers};
  result.lanes.place = lanes.place + lane;
  for (auto& [number, value] : result.variables) value = substitute(value, fix);
  return result;
}

bool is_unconditional(const Expr& value) {
  bool found = false;
  for_each_node(value, [&](const Expr& node) {
    found = found || node.as<expr::Guard>() != nullptr || node.as<expr::Lookup>() != nullptr;
  });
  return !found;
}

bool is_constant_along_rows(const expr::Read& read, int first_axis) {
  return std::ranges::none_of(read.indices, [&](const Sym& index) {
    return any_leaf(index, [&](const Atom& leaf) {
      return leaf.kind == Atom::Kind::Axis && leaf.number >= first_axis;
    });
  });
}

Vectorizer::Vectorizer(const Kernel& kernel, loops::Builder& builder, Machine machine)
    : builder_(&builder), machine_(machine) {
  for (const Buffer& buffer : kernel.buffers) held_.push_back(Region::whole(buffer.type.shape));
}

Sym Vectorizer::offset(int buffer, const Indices& indices, const Point& point) const {
  const Region& held = held_[buffer];
  // Flattening first lets the divisions of a reshape cancel before anything is put into them.
  const Sym position = is_static(held.extents) ? point.resolve(flatten(indices, held.extents))
                                               : flatten(point.resolve(indices), held.extents);
  return position - flatten(held.origin, held.extents);
}

bool Vectorizer::is_linear(const Expr& value, const Point& point, const Sym& leaf,
                           const ReadFilter& counts) const {
  bool linear = true;
  const auto check = [&](const Sym& index) {
    linear = linear && stride_along(index, leaf).has_value();
  };
  for_each_node(value, [&](const Expr& node) {
    match(
        node.kind(),
        [&](const expr::Read& read) {
          if (!counts || counts(read)) check(offset(read.buffer, read.indices, point));
        },
        [&](const expr::Index& index) {
          if (!counts) check(point.resolve(index.value));
        },
        [&](const expr::Guard& guard) {
          for (const Sym& condition : guard.conditions) check(point.resolve(condition));
        },
        [](const auto&) {});
  });
  return linear;
}

std::optional<Operands> Vectorizer::fractions_of(const Expr& value) const {
  return machine_ == Machine::Cpu ? match_multiply_high(value) : std::nullopt;
}

Temp Vectorizer::evaluate(const Expr& value, Point& point) const {
  if (const auto found = point.values.find(value.identity()); found != point.values.end())
    return found->second;
  const Temp result = match(
      value.kind(), [&](Scalar literal) { return builder_->literal(literal); },
      [&](const expr::Index& index) {
        const Sym resolved = point.resolve(index.value);
        if (!depends_on(resolved, point.lanes.lane())) return builder_->index(resolved);
        return lane_by_lane(value, {point.axes, point.variables, {0, point.lanes.count}});
      },
      [&](Op op) {
        if (const std::optional<Operands> factors = fractions_of(value)) {
          // A literal factor is a new node, whose address must not outlive it among the values.
          const auto factor = [&](const Expr& x) {
            return x.as<Scalar>() != nullptr ? builder_->literal(*x.as<Scalar>())
                                             : evaluate(x, point);
          };
          const Temp first = factor(factors->first);
          return builder_->multiply_fractions(first, factor(factors->second));
        }
        std::vector<Temp> arguments;
        for (const Expr& argument : value.arguments())
          arguments.push_back(evaluate(argument, point));
        return builder_->apply(op, value.dtype(), std::move(arguments));
      },
      [&](const expr::Read& read) { return load(value, read, point); },
      [&](const expr::Guard& guard) { return choose(value, guard, point); },
      [&](const expr::Lookup& lookup) { return look_up(value, lookup, point); },
      [&](const auto&) -> Temp { bug("an operand or a reduction is left in an expression"); });
  point.values.emplace(value.identity(), result);
  return result;
}

Temp Vectorizer::accumulate(Op op, Temp total, const Expr& term, Point& point) const {
  if (op != Op::Add || !term.is(Op::Mul))
    return builder_->apply(op, total.dtype, {total, evaluate(term, point)});
  return builder_->apply(
      Op::MulAdd, total.dtype,
      {evaluate(term.argument(0), point), evaluate(term.argument(1), point), total});
}

Temp Vectorizer::lane_by_lane(const Expr& node, const Point& point) const {
  std::vector<Temp> scalars;
  for (int lane = 0; lane < point.lanes.count; ++lane) {
    Point single = point.in_lane(lane);
    const std::vector<Sym> exists = std::exchange(single.lanes.active, {});
    if (exists.empty()) {
      scalars.push_back(evaluate(node, single));
      continue;
    }
    const loops::Register result =
        builder_->declare(builder_->literal(Scalar::integer(node.dtype(), 0)));
    builder_->branch(exists, [&] { builder_->set(result, evaluate(node, single)); });
    scalars.push_back(builder_->get(result));
  }
  return builder_->pack(scalars);
}

Temp Vectorizer::mask(const std::vector<Sym>& conditions, const Lanes& lanes) const {
  std::optional<Temp> all;
  for (const Sym& condition : conditions) {
    const auto in_lane = [&](int lane) {
      return substitute(condition, leaf_to(lanes.lane(), lane));
    };
    const std::optional<Sym> stride = stride_along(condition, lanes.lane());
    Temp holds;
    if (stride && stride->is_constant()) {
      holds = builder_->mask(in_lane(0), stride->value(), lanes.count);
    } else {
      std::vector<Temp> each;
      each.reserve(lanes.count);
      for (int lane = 0; lane < lanes.count; ++lane)
        each.push_back(builder_->mask(in_lane(lane), 0, 1));
      holds = builder_->pack(each);
    }
    all = all ? builder_->apply(Op::And, DType::Bool, {*all, holds}) : holds;
  }
  return all ? *all : builder_->literal(Scalar::integer(DType::Bool, 1), lanes.count);
}

Temp Vectorizer::load(const Expr& node, const expr::Read& read, const Point& point) const {
  if (const auto found = point.registers.find(read.buffer); found != point.registers.end()) {
    const Temp value = found->second;
    return value.lanes == 1 ? value : builder_->slice(value, point.lanes.place, point.lanes.count);
  }
  const Sym position = offset(read.buffer, read.indices, point);
  // Lanes that don't exist may still be read, as long as they are inside the buffer.
  const bool safe =
      point.lanes.active.empty() ||
      (always_at_most(0, position) && always_below(position, product(held_[read.buffer].extents)));
  const std::optional<Sym> stride = stride_along(position, point.lanes.lane());
  if (stride == Sym(0) && safe)
    return builder_->load(read.buffer, position, node.dtype(), 1, std::nullopt);
  const auto consecutive = [&] {
    const std::optional<Temp> existing =
        safe ? std::nullopt : std::optional(mask(point.lanes.active, point.lanes));
    return builder_->load(read.buffer, position - *stride * point.lanes.lane(), node.dtype(),
                          point.lanes.count, existing);
  };
  if (stride == Sym(1)) return consecutive();
  if (stride && stride->lowest() >= 0 && stride->highest() <= 1) {
    // One element for all lanes, or a free extent that the run may find to be broadcast.
    const loops::Register result =
        builder_->declare(builder_->literal(Scalar::integer(node.dtype(), 0), point.lanes.count));
    builder_->branch(
        {*stride - 1}, [&] { builder_->set(result, consecutive()); },
        [&] {
          const Sym first = position - *stride * point.lanes.lane();
          const std::vector<Sym> inside{first, product(held_[read.buffer].extents) - 1 - first};
          builder_->branch(safe ? std::vector<Sym>() : inside, [&] {
            builder_->set(result,
                          builder_->load(read.buffer, first, node.dtype(), 1, std::nullopt));
          });
        });
    return builder_->get(result);
  }
  if (!safe) return lane_by_lane(node, point);
  if (const auto& end = point.lanes.row_end; end && is_constant_along_rows(read, end->first_axis)) {
    const auto in_lane = [&](int lane) {
      const Sym place = substitute(position, leaf_to(point.lanes.lane(), lane));
      return builder_->load(read.buffer, place, node.dtype(), 1, std::nullopt);
    };
    const Temp before = builder_->mask(end->lanes_before - 1, -1, point.lanes.count);
    return builder_->apply(Op::Select, node.dtype(),
                           {before, in_lane(0), in_lane(point.lanes.count - 1)});
  }
  if (const std::optional<Temp> nearby =
          load_nearby(read.buffer, node.dtype(), position, point.lanes))
    return *nearby;
  return lane_by_lane(node, {point.axes, point.variables, {0, point.lanes.count}});
}

std::optional<Temp> Vectorizer::load_nearby(int buffer, DType dtype, const Sym& position,
                                            const Lanes& lanes) const {
  const Sym first = substitute(position, leaf_to(lanes.lane(), 0));
  const int64_t reach = int64_t{lanes.count} * std::min(kMaxNearbyVectors, lanes.count / 2);
  std::vector<int64_t> steps;
  for (int lane = 0; lane < lanes.count; ++lane) {
    const Sym step = substitute(position, leaf_to(lanes.lane(), lane)) - first;
    if (!step.is_constant() || std::abs(step.value()) >= reach) return std::nullopt;
    steps.push_back(step.value());
  }

  // No load goes past the first or the last element that is wanted, so all are inside the buffer,
  // unless one aligned vector is known to be. Other picks from that share its load.
  auto [low, high] = std::ranges::minmax(steps);
  if (const Sym skew = (first + low) % lanes.count;
      high > low && skew.is_constant() && skew.value() + high - low < lanes.count &&
      product(held_[buffer].extents) % lanes.count == 0) {
    low -= skew.value();
    high = low + lanes.count - 1;
  }
  const auto width = static_cast<int>(std::min<int64_t>(high - low + 1, lanes.count));
  std::optional<Temp> result;
  std::vector<int> held(lanes.count, loops::Shuffle::kUnused);
  for (int64_t next = low; next <= high; next += width) {
    const int64_t start = std::min(next, high + 1 - width);
    const Temp vector = builder_->load(buffer, first + start, dtype, width, std::nullopt);
    if (width == 1) return vector;
    std::vector<int> picks = held;
    for (int lane = 0; lane < lanes.count; ++lane) {
      if (steps[lane] < next || steps[lane] >= start + width) continue;
      picks[lane] = width + static_cast<int>(steps[lane] - start);
      held[lane] = lane;
    }
    result = builder_->shuffle(result.value_or(vector), vector, std::move(picks));
  }
  return result;
}

Temp Vectorizer::choose(const Expr& node, const expr::Guard& guard, const Point& point) const {
  const Conditions conditions = point.lanes.classify(point.resolve(guard.conditions));
  const std::vector<Sym>& varying = conditions.varying;
  Point outer = point.with({}, {});
  if (conditions.uniform.empty() && varying.empty()) return evaluate(node.argument(0), outer);
  if (conditions.uniform == Indices{-1}) return evaluate(node.argument(1), outer);

  const Temp outside = builder_->broadcast(evaluate(node.argument(1), outer), point.lanes.count);
  const loops::Register result = builder_->declare(outside);
  // A computation is worth skipping where no lane takes it.
  std::vector<Sym> some_lane = conditions.uniform;
  for (const Sym& condition : node.argument(0).arguments().empty() ? Indices() : varying) {
    const Sym lane = point.lanes.lane();
    if (const std::optional<Sym> stride = stride_along(condition, lane);
        stride && stride->is_constant())
      some_lane.push_back(
          substitute(condition, leaf_to(lane, stride->value() > 0 ? point.lanes.count - 1 : 0)));
  }
  builder_->branch(some_lane, [&] {
    Point inner = point.with({}, {});
    inner.lanes.active = joined(inner.lanes.active, varying);
    const Temp inside = evaluate(node.argument(0), inner);
    builder_->set(result, varying.empty()
                              ? inside
                              : builder_->apply(Op::Select, node.dtype(),
                                                {mask(varying, point.lanes), inside, outside}));
  });
  return builder_->get(result);
}

Temp Vectorizer::look_up(const Expr& node, const expr::Lookup& lookup, Point& point) const {
  if (!point.lanes.active.empty()) return lane_by_lane(node, point);
  const Temp index = evaluate(node.argument(0), point);
  if (index.lanes > 1) return lane_by_lane(node, point);
  Point inner =
      point.with({lookup.variable}, {checked_index(index, lookup.extent, lookup.complaint)});
  return evaluate(node.argument(1), inner);
}

Sym Vectorizer::checked_index(Temp index, const Sym& extent, const std::string& complaint) const {
  if (complaint.empty()) return builder_->bind("pick", index, extent);
  // As unsigned numbers, the negative indices are too large as well.
  const auto as_unsigned = [&](Temp value) {
    return builder_->apply(Op::Bitcast, DType::U64, {value});
  };
  const Temp is_inside = builder_->apply(
      Op::Less, DType::Bool, {as_unsigned(index), as_unsigned(builder_->index(extent))});
  builder_->require(is_inside, complaint);
  if (machine_ == Machine::Grid)
    index = builder_->apply(Op::Select, DType::I64, {is_inside, index, builder_->index(0)});
  return builder_->bind("pick", index, extent);
}

void Vectorizer::store(const Stage& stage, const Point& point, Temp value, bool is_streamed) const {
  const Lanes& lanes = point.lanes;
  const Sym position = offset(stage.buffer, stage.position, point);
  if (stride_along(position, lanes.lane()) == Sym(1)) {
    const std::optional<Temp> existing =
        lanes.active.empty() ? std::nullopt : std::optional(mask(lanes.active, lanes));
    return builder_->store(stage.buffer, position - lanes.lane(),
                           builder_->broadcast(value, lanes.count), existing, is_streamed);
  }
  for (int lane = 0; lane < lanes.count; ++lane) {
    const Point single = point.in_lane(lane);
    builder_->branch(single.lanes.active, [&] {
      builder_->store(stage.buffer, offset(stage.buffer, stage.position, single),
                      builder_->slice(value, lane, 1), std::nullopt);
    });
  }
}

void Vectorizer::evaluate_together(const Expr& value, std::span<Point> points) const {
  if (points.front().values.contains(value.identity())) return;
  if (const std::optional<Operands> factors = fractions_of(value)) {
    for (const Expr& factor : {factors->first, factors->second}) {
      if (factor.as<Scalar>() == nullptr) evaluate_together(factor, points);
    }
  } else if (value.as<Op>() != nullptr) {
    for (const Expr& argument : value.arguments()) evaluate_together(argument, points);
  }
  for (Point& point : points) evaluate(value, point);
}

void Vectorizer::compute(std::span<const Stage> stages, std::span<Point> points,
                         const std::set<int>& streamed) const {
  for (const Stage& stage : stages) evaluate_together(stage.value, points);
  for (const Stage& stage : stages) {
    for (Point& point : points)
      store(stage, point, evaluate(stage.value, point), streamed.contains(stage.buffer));
  }
}

}  // namespace ferrule
