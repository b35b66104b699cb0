// With scales s and zero points z that are the same for all the terms of a sum,
//   sum((x - zx) sx (w - zw) sw)  is  sum((x - zx) (w - zw)) sx sw
// and that sum is of integers. A machine multiplies only some types, so each factor is shifted into
// its type. What is left of the zero points, rx and rw, comes off afterwards:
//   sum((x - rx) (w - rw))  is  sum(x w) - rx sum(w) - rw sum(x - rx)
// Every step wraps, so the result is exact whenever it fits.
#include <algorithm>

#include "graph/quantized.hpp"
#include "passes/passes.hpp"
#include "passes/quantized_factor.hpp"
#include "passes/rewrite.hpp"

namespace ferrule {
namespace {

/// float32 adds whole numbers exactly up to here, and converts them cheaply up to a quarter of it.
constexpr double kExactInFloats = 1 << 24;
constexpr double kExactInIntegers = (int64_t{1} << 31) - 1;
/// With fewer columns than this, as in a depthwise convolution, no vector shares its left factor.
constexpr int64_t kLeastColumns = 4;
constexpr int64_t kMaxPaddingGrowth = 16;

/// A contraction's indices, with its weights on the right.
class Product {
 public:
  Product(Graph& graph, Shape shape, Contract rule)
      : graph_(&graph), shape_(std::move(shape)), rule_(std::move(rule)) {}

  const Contract& rule() const { return rule_; }

  Value of(Value left, Value right, DType type) const {
    return graph_->add(rule_, {left, right}, {type, shape_});
  }

  /// A scale or a zero point with the shape of the sums, if it is the same for all their terms.
  std::optional<Value> for_each_sum(Value parameter, const Access& access) const {
    if (const Scalar* literal = literal_of(parameter.node()))
      return generate(*graph_, shape_, *literal);
    const auto* view = parameter.node().as<View>();
    if (view != nullptr && !view->access.guards.empty()) return std::nullopt;
    const Indices indices = view != nullptr
                                ? substitute(view->access.indices, axes_to(access.indices))
                                : access.indices;
    const Value source = view != nullptr ? parameter.operand(0) : parameter;
    if (has_terms(indices) || !Access::bounded(indices, source.shape()).guards.empty())
      return std::nullopt;
    return composed_view(source, shape_, indices);
  }

  /// For each sum, the sum of one of its factors.
  Value sum_of(Value factor, const Indices& indices) const {
    const Access access{indices, joined(rule_.left.guards, rule_.right.guards)};
    const std::vector<int> varying = axes_read_by(access, shape_);
    const AxisChoice choice(shape_, varying);
    const Indices domain =
        joined(choice.indices, axes_of(rule_.extents, static_cast<int>(varying.size())));
    return choice.restore(reduce(cast(factor, DType::I32), choice.shape,
                                 {Op::Add, rule_.extents, access.substituted(axes_to(domain))}));
  }

  int64_t columns() const {
    Sym count = 1;
    for (int axis = 0; axis < shape_.size(); ++axis) {
      if (rule_.right.depends_on(axis_at(axis)) && !rule_.left.depends_on(axis_at(axis)))
        count *= shape_[axis];
    }
    return estimate(count);
  }

  double most_terms() const { return static_cast<double>(product(rule_.extents).highest()); }

  /// Has the left factor read from a padded tensor, which this returns, and so lose its guards.
  std::optional<Value> pad_left(Value left, int64_t fill = 0) {
    const Indices& indices = rule_.left.indices;
    if (!rule_.right.guards.empty() ||
        !std::ranges::is_permutation(rule_.left.guards,
                                     Access::bounded(indices, left.shape()).guards))
      return std::nullopt;
    Shape padded;
    Indices from;
    Indices to;
    for (const Sym& index : indices) {
      const Interval range = interval_of(index, [](const Atom& leaf) {
        return leaf.is_index() ? std::optional(Interval{0, leaf.extent() - 1}) : std::nullopt;
      });
      padded.push_back(max(range.last - range.first + 1, 0));
      from.push_back(Sym::axis(static_cast<int>(from.size()), padded.back()) + range.first);
      to.push_back(index - range.first);
    }
    if (typical_count(padded) > kMaxPaddingGrowth * typical_count(left.shape()))
      return std::nullopt;
    rule_.left = {to, {}};
    return view(left, padded, Access::bounded(from, left.shape()),
                Scalar::integer(left.dtype(), fill));
  }

 private:
  Sym axis_at(int axis) const { return Sym::axis(axis, shape_[axis]); }

  bool has_terms(const Indices& indices) const {
    return std::ranges::any_of(indices, [&](const Sym& index) {
      return any_leaf(index, [&](const Atom& leaf) {
        return leaf.is_index() && leaf.number >= std::ssize(shape_);
      });
    });
  }

  static double typical_count(const Shape& shape) {
    double count = 1;
    for (const Sym& extent : shape) count *= static_cast<double>(estimate(extent));
    return count;
  }

  Graph* graph_;
  Shape shape_;
  Contract rule_;
};

/// What to take from 8-bit steps to make them of `type`, which also has 8 bits.
int shift_between(DType steps, DType type) {
  return is_signed(steps) == is_signed(type) ? 0 : (is_signed(type) ? 128 : -128);
}

/// The one element of a zero point that is the same everywhere.
std::optional<Value> as_scalar(Value zero) {
  if (const Scalar* literal = literal_of(zero.node())) return generate(zero.graph(), {}, *literal);
  const Value source = zero.node().is<View>() ? zero.operand(0) : zero;
  return product(source.shape()) == 1 ? std::optional(reshape(source, {})) : std::nullopt;
}

/// A factor in a machine's type, and for each sum what is left of its zero point.
struct Shifted {
  Value factor;
  std::optional<Value> rest;
};

std::optional<Shifted> shift_right(const Product& product, const QuantizedFactor& w,
                                   bool is_frugal) {
  if (w.range().fits(DType::I8))
    return Shifted{w.steps.dtype() == DType::I8 && !w.has_zero() ? w.steps : w.centred(DType::I8)};
  // A depthwise filter is small, and the sums of its windows would be a tensor as large as its own.
  if (is_frugal && product.columns() < kLeastColumns) return Shifted{w.centred(DType::I16)};
  const std::optional<Value> zero = product.for_each_sum(w.zero, product.rule().right);
  if (!zero) return std::nullopt;
  const int shift = shift_between(w.steps.dtype(), DType::I8);
  return Shifted{shift == 0 ? w.steps : cast(cast(w.steps, DType::I32) - shift, DType::I8),
                 *zero - shift};
}

/// int16 holds the whole difference. A byte does not, so its padding must be the zero point.
Shifted shift_left(Product& product, const QuantizedFactor& x, DType type, bool is_frugal) {
  if (x.range().fits(type)) return {x.centred(type)};
  const std::optional<Value> zero = product.for_each_sum(x.zero, product.rule().left);
  const int shift = shift_between(x.steps.dtype(), type);
  if (type == DType::I16 || !zero || !(x.zero_range - StepRange{shift, shift}).fits(type))
    return {x.centred(DType::I16)};
  const Value bytes = cast(cast(x.steps, DType::I32) - shift, type);
  if (product.rule().left.guards.empty()) return {bytes, *zero - shift};
  if (is_frugal) {
    const bool is_known = x.zero_range.low == x.zero_range.high;
    const std::optional<Value> padded =
        is_known ? product.pad_left(bytes, x.zero_range.low - shift) : std::nullopt;
    return padded ? Shifted{*padded, *zero - shift} : Shifted{x.centred(DType::I16)};
  }
  const std::optional<Value> fill = as_scalar(*zero);
  const std::optional<Value> padded = fill ? product.pad_left(x.centred(type)) : std::nullopt;
  if (!fill || !padded) return {x.centred(DType::I16)};
  return {*padded + cast(*fill - shift, type), *zero - shift};
}

std::optional<Value> sum_in_integers(const Product& original, const QuantizedFactor& x,
                                     const QuantizedFactor& w, LeftTypes left_types) {
  const std::optional<Shifted> right = shift_right(original, w, left_types.is_frugal);
  if (!right) return std::nullopt;
  Product product = original;
  const bool is_small =
      constant_viewed_by(w.steps) != nullptr && w.range().magnitude() <= kSmallWeight;
  const DType type = is_small ? left_types.beside_small_weights : left_types.usual;
  const Shifted left = shift_left(product, x, type, left_types.is_frugal);
  Value sums = product.of(left.factor, right->factor, DType::I32);
  if (left.rest)
    sums = sums - *left.rest * product.sum_of(right->factor, product.rule().right.indices);
  if (right->rest) {
    // This reads the factor that the product does, so that only one form of it is stored.
    Value rows = product.sum_of(left.factor, product.rule().left.indices);
    if (left.rest) {
      const Value ones =
          generate(rows.graph(), left.factor.shape(), Scalar::integer(DType::I32, 1));
      rows = rows - *left.rest * product.sum_of(ones, product.rule().left.indices);
    }
    sums = sums - *right->rest * rows;
  }
  return sums;
}

/// Where each term needs a load of its own, float32 has the quickest multiply-add, and is exact.
Value sum_in_floats(const Product& product, const QuantizedFactor& x, const QuantizedFactor& w,
                    double bound, DType type) {
  const Value sums = product.of(x.centred(DType::F32), w.centred(DType::F32), DType::F32);
  if (type == DType::F32 || bound >= kExactInFloats / 4) return cast(sums, type);
  // This leaves the integer in the low bits, which spares the checks of a cast.
  return map({sums}, [](std::span<const Expr> sum) {
    const Expr rounder = sum[0].like(kExactInFloats * 3 / 4);
    return bitcast(sum[0] + rounder, DType::I32) - bitcast(rounder, DType::I32);
  });
}

/// The longest axis of the weights, of those that the sum runs along and that have an even extent.
std::optional<int> axis_to_pair(Value steps, const Product& product, size_t rank) {
  const Indices terms = axes_of(product.rule().extents, static_cast<int>(rank));
  std::optional<int> best;
  for (int axis = 0; axis < steps.rank(); ++axis) {
    if (std::ranges::count(terms, product.rule().right.indices[axis]) > 0 &&
        steps.extent(axis) % 2 == 0 &&
        (!best || always_at_most(steps.extent(*best), steps.extent(axis))))
      best = axis;
  }
  return best;
}

bool can_pair(Value steps) {
  return width_of(steps.dtype()) == 4 && is_static(steps.shape()) &&
         constant_viewed_by(steps) != nullptr;
}

/// 4-bit weights as int32, from a constant that has them two to a byte.
Value paired_nibbles(Value steps, int axis) {
  const int lowest = static_cast<int>(Scalar::lowest(steps.dtype()).as_integer());
  const auto half = [&](int first) { return slice(steps, axis, first, steps.extent(axis) / 2, 2); };
  const Value bytes = map({half(0), half(1)}, [&](std::span<const Expr> pair) {
    const Expr low = cast(pair[0], DType::I32);
    const Expr high = cast(pair[1], DType::I32);
    return cast(low + high * low.like(16) - low.like(17 * lowest), DType::U8);
  });
  return cast(unpack_bits(bytes, axis, 4, steps.extent(axis)), DType::I32) + lowest;
}

Value decode(const QuantizedFactor& w, DType type) {
  const Value exact = w.scale ? w.centred(DType::F32) * *w.scale : w.centred(DType::F32);
  return cast(cast(exact, w.rounding.value_or(DType::F32)), type);
}

/// Weights that stay packed beside float activations. A scale is cheaper outside the sum.
std::optional<Value> decode_in_sum(const Rewrite& step, const Product& product, Value left,
                                   QuantizedFactor w) {
  if (step.node.type.dtype != DType::F32 || constant_viewed_by(w.steps) == nullptr)
    return std::nullopt;
  const std::optional<int> axis = axis_to_pair(w.steps, product, step.node.type.shape.size());
  if (axis && can_pair(w.steps)) w.steps = paired_nibbles(w.steps, *axis);
  const std::optional<Value> scale =
      w.scale && !w.rounding ? product.for_each_sum(*w.scale, product.rule().right) : std::nullopt;
  return scale ? product.of(left, w.centred(DType::F32), DType::F32) * *scale
               : product.of(left, decode(w, DType::F32), DType::F32);
}

/// A gather from a table of 4-bit weights, which are paired along its rows.
std::optional<Value> gather_nibbles(const Rewrite& step) {
  std::vector<Value> operands = step.operands;
  const DType type = step.node.type.dtype;
  std::optional<QuantizedFactor> table = match_quantized(operands[0]);
  if (!table || !can_pair(table->steps) || table->steps.rank() < 2 || type == DType::F64 ||
      table->steps.shape().back() % 2 != 0 || !step.node.as<Gather>()->indices.back())
    return std::nullopt;
  table->steps = paired_nibbles(table->steps, table->steps.rank() - 1);
  operands[0] = is_float(type) ? decode(*table, type) : table->centred(DType::I32);
  return cast(
      step.graph.add(step.node.primitive, operands, {operands[0].dtype(), step.node.type.shape}),
      type);
}

std::optional<Value> multiply_steps(const Product& product, const QuantizedFactor& x,
                                    const QuantizedFactor& w, DType type, LeftTypes left_types) {
  std::optional<Value> scale;
  for (const auto& [factor, access] :
       {std::pair(&x, &product.rule().left), std::pair(&w, &product.rule().right)}) {
    if (!factor->scale) continue;
    const std::optional<Value> own = product.for_each_sum(*factor->scale, *access);
    if (!own) return std::nullopt;
    scale = scale ? *scale * *own : *own;
  }
  // A sum of floats would not wrap.
  const double bound =
      product.most_terms() * static_cast<double>(x.range().magnitude() * w.range().magnitude());
  if (type == DType::F32 && bound > kExactInIntegers) return std::nullopt;

  const bool prefers_floats = !left_types.is_frugal && product.columns() < kLeastColumns;
  const std::optional<Value> sums = prefers_floats && bound <= kExactInFloats
                                        ? sum_in_floats(product, x, w, bound, type)
                                        : sum_in_integers(product, x, w, left_types);
  if (!sums) return std::nullopt;
  return scale ? cast(*sums, type) * *scale : cast(*sums, type);
}

std::optional<Value> multiply(const Rewrite& step, Contract rule, LeftTypes left_types) {
  const DType type = step.node.type.dtype;
  if (type != DType::I32 && type != DType::F32) return std::nullopt;
  Value left = step.operands[0];
  std::optional<QuantizedFactor> x = match_quantized(left);
  std::optional<QuantizedFactor> w = match_quantized(step.operands[1]);
  const auto is_weight = [](const std::optional<QuantizedFactor>& factor) {
    return factor && constant_viewed_by(factor->steps) != nullptr;
  };
  if (is_weight(x) && !is_weight(w) && rule.left.guards.empty()) {
    left = step.operands[1];
    std::swap(x, w);
    std::swap(rule.left, rule.right);
  }
  if (!w) return std::nullopt;
  const Product product(step.graph, step.node.type.shape, std::move(rule));
  const auto has_bytes = [](const QuantizedFactor& factor) {
    return width_of(factor.steps.dtype()) == 8 && !factor.rounding;
  };
  if (x && has_bytes(*x) && has_bytes(*w)) {
    if (const std::optional<Value> sums = multiply_steps(product, *x, *w, type, left_types))
      return sums;
  }
  return decode_in_sum(step, product, left, *w);
}

bool has_steps(const Graph& graph) {
  return std::ranges::any_of(identity_order(graph.size()),
                             [&](NodeId id) { return holds_steps(graph[id].type.dtype); });
}

}  // namespace

Graph multiply_integers(const Graph& graph, LeftTypes left_types) {
  if (!has_steps(graph)) return graph;
  return simplify(rewrite(graph, [&](const Rewrite& step) {
    std::optional<Value> result;
    if (const auto* rule = step.node.as<Contract>()) result = multiply(step, *rule, left_types);
    if (step.node.is<Gather>()) result = gather_nibbles(step);
    return result ? *result : step.keep();
  }));
}

}  // namespace ferrule
