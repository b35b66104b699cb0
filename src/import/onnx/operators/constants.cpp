// Tensors that are made from attributes, shapes and a few numbers.
#include <algorithm>

#include "graph/layers.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/tensors.hpp"

namespace ferrule::onnx {
namespace {

Array constant_value(const Node& node) {
  if (node.has("value_int")) return Array::of<int64_t>({}, {node.integer("value_int")});
  if (node.has("value_float")) return Array::of<float>({}, {node.real("value_float")});
  if (node.has("value_ints")) return Array::of(node.integers("value_ints"));
  if (node.has("value_floats")) return Array::of(node.reals("value_floats"));
  if (node.has("value_string") || node.has("value_strings")) {
    reject("the element type string is not supported");
  }
  return node.tensor(node.has("sparse_value") ? "sparse_value" : "value");
}

Value literal(const Node& node) { return constant(node.graph(), constant_value(node)); }

Value constant_of_shape(const Node& node) {
  const Array value = node.has("value") ? node.tensor("value") : Array(DType::F32, {});
  require_length(value.size(), 1, "value");
  return generate(node.graph(), node.known_shape(0, "shape"), element(value, 0));
}

Value extents(const Node& node) {
  const Shape& shape = node.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](int64_t axis) {
    return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto begin = bound(node.integer("start", 0));
  return sizes(node.graph(), {begin, std::max(begin, bound(node.integer("end", rank)))});
}

Value element_total(const Node& node) {
  return size_scalar(node.graph(), product(node.input(0).shape()));
}

/// A range whose start, limit and delta are formulas of sizes, and so is its length.
std::optional<Value> symbolic_range(const Node& node) {
  std::vector<Sym> operands;
  for (int position = 0; position < 3; ++position) {
    const std::optional<std::vector<Sym>> known = node.sizes_if_known(node.scalar_input(position));
    // An integer that was read from data has been clamped.
    if (!known || (is_derived(known->front()) && !always_at_most(0, known->front())))
      return std::nullopt;
    operands.push_back(known->front());
  }
  const Sym& start = operands[0];
  const Sym& delta = operands[2];
  if (is_static(operands) || !delta.is_constant()) return std::nullopt;
  const Sym span = delta.value() > 0 ? operands[1] - start : start - operands[1];
  const Sym count = shortened(node.graph(), max(ceil_div(span, distance(delta, 0)), 0));
  const Expr value = Expr::index(start + Sym::axis(0, count) * delta);
  return generate(node.graph(), {count}, cast(value, node.input(0).dtype()));
}

/// The length of a range, as an int64 that is negative or vast if there is none.
Value range_length(Value start, Value limit, Value delta) {
  if (is_float(start.dtype())) {
    const auto wide = [](Value x) { return cast(x, DType::F64); };
    const Value count = apply(Op::Ceil, {(wide(limit) - wide(start)) / wide(delta)});
    return cast(where(equal(count, count), maximum(count, 0), -1), DType::I64);
  }
  // The distance between two int64s needs all of a uint64.
  const auto wide = [](Value x) { return cast(x, DType::U64); };
  const Value rises = less(0, delta);
  const Value low = where(rises, start, limit);
  const Value high = where(rises, limit, start);
  const Value steps = (wide(high) - wide(low) - 1) / where(rises, wide(delta), -wide(delta)) + 1;
  return cast(where(less(low, high), steps, 0), DType::I64);
}

Value range(const Node& node) {
  node.ignore({"stash_type"});  // It concerns only 16-bit floats.
  const Value start = node.scalar_input(0);
  const Value limit = node.scalar_input(1);
  const Value delta = node.scalar_input(2);
  if (limit.dtype() != start.dtype() || delta.dtype() != start.dtype()) {
    fail("its start, limit and delta must have one type");
  }
  require_true(node, cast(delta, DType::Bool), "its delta must not be zero");
  if (const std::optional<Value> known = symbolic_range(node)) return *known;
  const Sym count =
      extent_from(node, range_length(start, limit, delta), "range",
                  fmt::format("its length is undefined, or over the limit of {}", kMaxElements));
  return start + cast(iota(node.graph(), {count}, 0), start.dtype()) * delta;
}

Value eye_like(const Node& node) {
  const Value x = node.input(0);
  require_rank(x, 2, "input");
  const Indices axes = axes_of(x.shape());
  const Expr is_one =
      equal(Expr::index(axes[1] - axes[0]), Scalar::integer(DType::I64, node.integer("k", 0)));
  return generate(node.graph(), x.shape(),
                  cast(is_one, node.has("dtype") ? to_dtype(node.integer("dtype")) : x.dtype()));
}

Value one_hot(const Node& node) {
  Graph& graph = node.graph();
  const Sym depth = extent_from(node, cast(node.scalar_input(1), DType::I64), "depth",
                                fmt::format("its depth must be from 0 to {}", kMaxElements));
  const Value values = conform(
      node.input(2), {2},
      fmt::format("its values have shape {}, but must have [2]", to_string(node.input(2).shape())));
  Value indices = cast(node.input(0), DType::I64);
  if (node.opset() >= 11 && !is_unsigned(node.input(0).dtype()))
    indices = where(less(indices, 0), indices + size_like(indices, depth), indices);

  const int axis = resolve_axis(node.integer("axis", -1), indices.rank() + 1);
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, 1);
  require_within_limit(graph, with_extent(shape, axis, depth));
  const Value classes = along_axis(iota(graph, {depth}, 0), axis, indices.rank() + 1);
  return where(equal(reshape(indices, shape), classes), view(values, {}, {1}),
               view(values, {}, {0}));
}

}  // namespace

Family constant_operators() {
  return {
      {"Constant", literal},   {"ConstantOfShape", constant_of_shape},
      {"EyeLike", eye_like},   {"OneHot", one_hot},
      {"Range", range},        {"Shape", extents},
      {"Size", element_total},
  };
}

}  // namespace ferrule::onnx
