// Random graphs that use every primitive, operator and element type.
#include <algorithm>
#include <array>

#include "graph/evaluate.hpp"
#include "graph/layers.hpp"
#include "graph/sequential.hpp"
#include "tests/harness/case_builder.hpp"

namespace ferrule::harness {
namespace {

constexpr int64_t kMaxTensorElements = 30'000;
constexpr int64_t kMaxNodeSteps = 400'000;

class Generator {
 public:
  Generator(uint64_t seed, bool has_every_type) : builder_(seed), has_every_type_(has_every_type) {}

  Case run() {
    const DType type = !has_every_type_ && random_.one_in(2) ? DType::F32 : any_type();
    values_.push_back(
        builder_.input(type, any_shape(random_.one_of({0, 1, 2, 2, 3, 3, 4, 4, 5})), contents_));
    for (int64_t steps = random_.between(1, 10); steps > 0; --steps) {
      const Value x = random_.one_in(5) ? random_.one_of(values_) : values_.back();
      const NodeId first = builder_.graph().size();
      const Value y = (this->*random_.one_of(kSteps))(x);
      if (is_affordable(first)) values_.push_back(y);
    }
    std::vector<Value> outputs{values_.back()};
    while (random_.one_in(3)) {
      outputs.push_back(random_.one_in(6) ? builder_.weights(type, any_shape(1))
                                          : random_.one_of(values_));
    }
    return builder_.finish(outputs);
  }

 private:
  bool is_affordable(NodeId first) {
    for (NodeId id = first; id < builder_.graph().size(); ++id) {
      const Node& node = builder_.graph()[id];
      if (product(node.type.shape).value() > kMaxTensorElements || node.type.shape.size() > 6 ||
          evaluation_steps(node) > kMaxNodeSteps) {
        return false;
      }
    }
    return true;
  }

  DType any_type() {
    using enum DType;
    if (has_every_type_) return static_cast<DType>(random_.below(static_cast<int>(F64) + 1));
    return random_.one_of({Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64});
  }
  int any_axis(Value x) { return random_.below(x.rank()); }
  Scalar any_scalar(DType type) { return element(builder_.array(type, {}, contents_), 0); }

  int64_t any_extent() {
    if (random_.one_in(60)) return 0;
    return random_.one_of({1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 33, 40, 67});
  }

  Shape any_shape(int rank) {
    while (true) {
      Shape shape(rank);
      for (Sym& extent : shape) extent = any_extent();
      if (product(shape).value() <= kMaxTensorElements / 2) return shape;
    }
  }

  /// An earlier value of this type if there is one, or else a new one.
  Value tensor(DType type, const Shape& shape) {
    for (const int position : random_.order(static_cast<int>(values_.size()))) {
      if (values_[position].type() == TensorType{type, shape} && !random_.one_in(3))
        return values_[position];
    }
    return random_.one_in(2) ? builder_.input(type, shape, contents_)
                             : builder_.weights(type, shape);
  }

  /// Something that broadcasts against `x`.
  Value partner(Value x, DType type) {
    if (random_.one_in(5)) return generate(x.graph(), {}, any_scalar(type));
    Shape shape = x.shape();
    if (random_.one_in(2)) return tensor(type, shape);
    shape.erase(shape.begin(), shape.begin() + random_.below(x.rank() + 1));
    for (Sym& extent : shape) {
      if (random_.one_in(3)) extent = extent == 1 ? random_.between(2, 5) : 1;
    }
    return tensor(type, shape);
  }

  Value with_rank(Value x, int least) {
    return x.rank() >= least ? x : reshape(x, joined(Shape(least - x.rank(), 1), x.shape()));
  }
  static Value numeric(Value x) { return accepts(Op::Add, x.dtype()) ? x : cast(x, DType::F32); }
  static Value ordered(Value x) { return accepts(Op::Less, x.dtype()) ? x : cast(x, DType::F32); }

  // Maps.

  Value operate(Value x) {
    Op op = Op::Cast;
    while (op == Op::Cast || op == Op::Bitcast || !accepts(op, x.dtype()))
      op = static_cast<Op>(random_.below(static_cast<int>(Op::MulAdd) + 1));
    if ((op == Op::Log || op == Op::Sqrt || op == Op::Pow) && !random_.one_in(4)) x = abs(x) + 0.25;
    if (op == Op::Pow && random_.one_in(2))
      return pow(x, random_.one_of({0.5, -0.75, 2.0, 3.0, 4.0, -2.0}));
    const Value other = arity(op) > 1 ? partner(x, x.dtype()) : x;
    const auto third = [&](DType type) { return tensor(type, x.shape()); };
    if (op == Op::Select) return where(third(DType::Bool), x, other);
    if (op == Op::MulAdd) return apply(op, {x, other, third(x.dtype())});
    if (arity(op) == 1) return apply(op, {x});
    const Value result = random_.one_in(2) ? apply(op, x, other) : apply(op, other, x);
    return is_comparison(op) && random_.one_in(2) ? where(result, x, other) : result;
  }

  Value combine(Value x) {
    const Op op = random_.one_of({Op::Add, Op::Sub, Op::Mul, Op::Max});
    x = numeric(x);
    return apply(op, x, partner(x, x.dtype()));
  }

  Value convert(Value x) {
    const DType type = any_type();
    const bool same_size = size_of(type) == size_of(x.dtype()) && !is_storage_only(type);
    if (!same_size || !is_integer(type) || x.dtype() == DType::Bool) return cast(x, type);
    return map({x}, [&](std::span<const Expr> element) { return bitcast(element[0], type); });
  }

  /// Goes through float16 or another type, as a tensor does that is stored in it.
  Value narrow(Value x) {
    const Value half = cast(x, has_every_type_ ? any_type() : DType::F16);
    return random_.one_in(2) ? half : cast(half, x.dtype());
  }

  Value add_indices(Value x) {
    x = with_rank(numeric(x), 1);
    return x + cast(iota(x.graph(), x.shape(), any_axis(x)), x.dtype());
  }

  // Views.

  Value regroup(Value x) {
    Shape shape(random_.between(1, 4), 1);
    int64_t rest = product(x.shape()).value();
    if (rest == 0) shape[random_.below(shape.size())] = 0;
    for (int64_t factor = 2; rest > 1;) {
      if (rest % factor != 0) {
        ++factor;
        continue;
      }
      shape[random_.below(shape.size())] *= factor;
      rest /= factor;
    }
    return reshape(x, shape);
  }

  Value permute(Value x) { return transpose(x, random_.order(x.rank())); }

  Value cut(Value x) {
    x = with_rank(x, 1);
    const int axis = any_axis(x);
    const int64_t extent = x.extent(axis).value();
    if (extent == 0) return x;
    const int64_t step = random_.one_of({1, 1, 1, 2, 3, -1, -1, -2});
    const int64_t skipped = random_.between(0, extent / 2);
    const int64_t most = (extent - 1 - skipped) / std::abs(step) + 1;
    const int64_t count = random_.one_in(30) ? 0 : random_.between((most + 1) / 2, most);
    return slice(x, axis, step > 0 ? skipped : extent - 1 - skipped, count, step);
  }

  Value surround(Value x) {
    Shape before(x.rank());
    Shape after(x.rank());
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (random_.one_in(2)) continue;
      before[axis] = random_.between(x.extent(axis) == 0 ? 0 : -1, 3);
      after[axis] = random_.between(0, 3);
    }
    return pad(x, before, after,
               random_.one_in(2) ? Scalar::integer(x.dtype(), 0) : any_scalar(x.dtype()));
  }

  Value expand(Value x) {
    Shape shape = joined(Shape(random_.below(2), 1), x.shape());
    for (Sym& extent : shape) {
      if (extent == 1) extent = random_.one_of({1, 2, 3, 9});
    }
    return broadcast_to(x, shape);
  }

  /// Tiles an axis, repeats its elements, or extends its edges.
  Value stretch(Value x) {
    if (x.rank() == 0 || is_empty(x.shape())) return x;
    const int axis = any_axis(x);
    const int64_t times = random_.between(2, 3);
    Shape shape = x.shape();
    shape[axis] *= times;
    Indices indices = axes_of(shape);
    const Sym i = indices[axis];
    indices[axis] =
        random_.one_of({i % x.extent(axis), i / times, min(max(i - times, 0), x.extent(axis) - 1)});
    return view(x, shape, indices);
  }

  // Joining and picking.

  Value join(Value x) {
    x = with_rank(x, 1);
    const int axis = any_axis(x);
    std::vector<Value> parts{x};
    for (int64_t more = random_.between(1, 3); more > 0; --more) {
      Shape shape = x.shape();
      if (random_.one_in(2)) shape[axis] = random_.one_of({0, 1, 2, 5, 8});
      parts.push_back(tensor(x.dtype(), shape));
    }
    return concat(select_items(parts, random_.order(static_cast<int>(parts.size()))), axis);
  }

  Value picks(const Shape& shape, const Sym& extent) {
    const Array indices(random_.one_of({DType::I32, DType::I64}), extents_of(shape));
    for (int64_t i = 0; i < indices.size(); ++i)
      set_element(
          indices, i,
          Scalar::integer(indices.dtype(), random_.between(-extent.value(), extent.value() - 1)));
    return random_.one_in(2) ? builder_.input(indices) : builder_.weights(indices);
  }

  Value pick(Value x) {
    if (x.rank() == 0 || is_empty(x.shape())) return x;
    const int axis = any_axis(x);
    if (random_.one_in(2)) return take(x, picks(any_shape(random_.below(3)), x.extent(axis)), axis);
    const Indices axes = axes_of(x.shape());
    Gather rule{{axes.begin(), axes.end()}};
    std::vector<Value> operands;
    for (int other = 0; other < x.rank(); ++other) {
      if (other != axis && !random_.one_in(4)) continue;
      rule.indices[other].reset();
      operands.push_back(picks(x.shape(), x.extent(other)));
    }
    return gather(x, operands, x.shape(), rule);
  }

  // Reductions and contractions.

  Op reduction(Value x) {
    if (x.dtype() == DType::Bool) return random_.one_of({Op::Min, Op::Max});
    return random_.one_of({Op::Add, Op::Add, Op::Add, Op::Max, Op::Max, Op::Min, Op::Mul});
  }

  Value collapse(Value x) {
    x = ordered(x);
    std::vector<int> axes = random_.order(x.rank());
    axes.resize(std::min(x.rank(), random_.one_of({1, 1, 1, 2, 2, 5})));
    const Op op = reduction(x);
    // Factors near 1 keep a long product in range, whatever its order.
    if (op == Op::Mul && is_float(x.dtype())) x = tanh(x) / 64 + 1;
    return reduce(op, x, axes, random_.one_in(2));
  }

  Value locate(Value x) {
    if (x.rank() == 0 || is_empty(x.shape())) return x;
    // Rounded values would make it undetermined whether the extreme is attained.
    const Value exact = ordered(builder_.input(x.dtype(), x.shape(), contents_));
    return index_of_extreme(Op::Max, exact, any_axis(x), true, Tie::First);
  }

  Value slide(Value x) {
    x = with_rank(ordered(x), 1);
    const Op op = reduction(x);
    return pool(op, x, builder_.window(x, 1 + random_.below(std::min(x.rank(), 3))));
  }

  Value multiply(Value x) {
    x = with_rank(numeric(x), 1);
    const bool on_left = random_.one_in(3);
    const Sym depth = x.extent(on_left ? std::max(x.rank() - 2, 0) : x.rank() - 1);
    if (depth.value() > kMaxTensorElements / 100) return x;
    Shape shape{depth};
    if (!random_.one_in(8)) shape.insert(on_left ? shape.begin() : shape.end(), any_extent());
    for (int axis = x.rank() - 3; axis >= 0 && shape.size() > 1 && random_.one_in(2); --axis)
      shape.insert(shape.begin(), random_.one_in(4) ? 1 : x.extent(axis));
    const Value other = builder_.summed_weights(x.dtype(), shape, depth);
    return on_left ? matmul(other, x) : matmul(x, other);
  }

  Value gram(Value x) {
    x = with_rank(numeric(x), 2);
    std::vector<int> order = identity_order(x.rank());
    std::swap(order[x.rank() - 1], order[x.rank() - 2]);
    return matmul(x, transpose(x, order));
  }

  Value filter(Value x) {
    x = with_rank(numeric(x), 3);
    const int64_t channels = x.extent(1).value();
    if (x.rank() > 5 || channels > 100) return x;
    int64_t groups = std::max<int64_t>(random_.one_of<int64_t>({1, 1, 2, 3, channels}), 1);
    if (channels % groups != 0) groups = 1;
    const int64_t filters = groups == 1 ? any_extent() : random_.one_of({1, 1, 2, 5});
    const std::vector<WindowAxis> window = builder_.window(x, x.rank() - 2);
    Shape taps;
    for (const WindowAxis& axis : window) taps.push_back(axis.taps);
    const auto weights = [&](const Shape& front) {
      return builder_.summed_weights(x.dtype(), joined(front, taps),
                                     product(taps) * (channels / groups));
    };
    if (random_.one_in(6))
      return convolve_transposed(x, weights({channels, filters}), window, groups);
    return convolve(x, weights({filters * groups, channels / groups}), window, groups);
  }

  // Scans, scatters and sorts.

  /// Sorts and combining scatters are undetermined unless their operands are exact.
  Value exact_like(Value x) {
    return is_float(x.dtype()) ? builder_.input(x.dtype(), x.shape(), contents_) : x;
  }

  Value accumulate(Value x) {
    x = with_rank(ordered(x), 1);
    const int axis = any_axis(x);
    // The reference's tolerances cost a reduction for each element.
    if ((product(x.shape()) * x.extent(axis)).value() > kMaxNodeSteps) return x;
    const Op op = reduction(x);
    return scan(op, op == Op::Mul && is_float(x.dtype()) ? tanh(x) / 64 + 1 : x, axis);
  }

  Value put(Value x) {
    if (x.rank() == 0 || is_empty(x.shape())) return x;
    Scatter rule;
    if (random_.one_in(2)) {
      rule.combine = reduction(x);
      x = exact_like(ordered(x));
    }
    const int axis = any_axis(x);
    const Shape domain = random_.one_in(4) ? x.shape() : with_extent(x.shape(), axis, any_extent());
    if (product(domain).value() > kMaxTensorElements) return x;
    const Indices axes = axes_of(domain);
    rule.indices = {axes.begin(), axes.end()};
    std::vector<Value> operands;
    for (int other = 0; other < x.rank(); ++other) {
      if (other != axis && !random_.one_in(4)) continue;
      Shape shape = domain;
      std::fill(shape.begin() + random_.below(x.rank() + 1), shape.end(), 1);
      rule.indices[other].reset();
      operands.push_back(picks(shape, x.extent(other)));
    }
    const Value updates = tensor(x.dtype(), domain);
    return scatter(x, rule.combine ? exact_like(updates) : updates, operands, rule);
  }

  Value order(Value x) {
    x = with_rank(x, 1);
    if (random_.one_in(3)) x = reshape(x, {product(x.shape())});
    const int axis = any_axis(x);
    const int64_t extent = x.extent(axis).value();
    const int64_t some = random_.between(0, extent);
    const int64_t count = random_.one_of({extent, some, some / 16, std::min<int64_t>(extent, 1)});
    const bool descending = random_.one_in(2);
    const Value indices = argsort(ordered(exact_like(x)), axis, count, descending);
    return random_.one_in(2) ? indices : take_along(x, indices, axis);
  }

  using G = Generator;
  static constexpr std::array kSteps{
      &G::operate,    &G::operate,  &G::operate,  &G::operate,     &G::operate,  &G::combine,
      &G::combine,    &G::convert,  &G::regroup,  &G::add_indices, &G::regroup,  &G::permute,
      &G::permute,    &G::cut,      &G::cut,      &G::surround,    &G::expand,   &G::stretch,
      &G::join,       &G::join,     &G::pick,     &G::collapse,    &G::collapse, &G::locate,
      &G::slide,      &G::multiply, &G::multiply, &G::gram,        &G::filter,   &G::filter,
      &G::accumulate, &G::put,      &G::put,      &G::order,       &G::narrow};

  CaseBuilder builder_;
  bool has_every_type_;
  Random& random_ = builder_.random();
  Contents contents_{.has_specials = random_.one_in(3)};
  std::vector<Value> values_;
};

}  // namespace

Case random_operations(uint64_t seed) { return Generator(seed, false).run(); }
Case random_narrow_operations(uint64_t seed) { return Generator(seed, true).run(); }

}  // namespace ferrule::harness
