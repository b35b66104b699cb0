// Ops that move, pick or place elements.
#include <algorithm>

#include "graph/sequential.hpp"
#include "import/composite/operators.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::composite {
namespace {

Parts reshape_to_result(const Operation& op) { return reshape(op.operand(0), op.result_shape()); }

Parts permute(const Operation& op) {
  const Value x = op.operand(0);
  std::vector<int> order;
  for (const int64_t axis : op.integers("perm", op.has("perm") ? SIZE_MAX : 1))
    order.push_back(normalize_axis(axis, x.rank()));
  return transpose(x, order);
}

Parts join(const Operation& op) {
  std::vector<Value> parts;
  for (size_t i = 0; i < op.size(); ++i) parts.push_back(op.operand(i));
  const auto differs = [&](Value part) { return part.dtype() != parts[0].dtype(); };
  if (std::ranges::any_of(parts, differs)) {
    for (Value& part : parts) part = cast(part, op.operands_type());
  }
  return concat(parts, normalize_axis(op.integer("axis"), parts[0].rank()));
}

Parts pick(const Operation& op) {
  if (op.flag("batch_dims")) fail("'batch_dims' is not supported");
  const Value data = op.operand(0);
  const int64_t axis = op.integer("axis", op.has("axis") ? SIZE_MAX : 2);
  return take(data, op.number(1), normalize_axis(axis, data.rank()));
}

/// The operands are the indices, perhaps the depth, and the values for on and for off.
Parts one_hot(const Operation& op) {
  const Value indices = op.number(0);
  const int64_t given = op.integer("axis");
  const int64_t depth = op.result().shape[normalize_axis(given, op.result().shape.size())];
  const int axis = normalize_axis(given, indices.rank() + 1);
  const Value classes = along_axis(iota(op.graph(), {depth}, 0), axis, indices.rank() + 1);
  const DType index_type =
      common_type(indices.dtype(), depth > INT32_MAX ? DType::I64 : DType::I32);
  const Value hot = equal(cast(with_axis(indices, axis), index_type), cast(classes, index_type));
  const DType type = op.operands_type(op.size() - 2);
  return where(hot, cast(op.operand(op.size() - 2), type), cast(op.operand(op.size() - 1), type));
}

/// The last axis of the indices holds a position along the first axes of the data.
Parts scatter_add(const Operation& op) {
  const DType type = common_type(op.operands_type(2), op.number(0).dtype());
  const Value data = cast(op.operand(0), type);
  const Value indices = op.number(1);
  if (indices.rank() == 0 || indices.shape().back().value() > data.rank()) {
    fail("indices of shape {} do not fit data of shape {}", to_string(indices.shape()),
         to_string(data.shape()));
  }
  const int64_t depth = indices.shape().back().value();
  const Shape outer(indices.shape().begin(), indices.shape().end() - 1);
  const Shape inner(data.shape().begin() + depth, data.shape().end());
  const Shape pick_shape = joined(outer, Shape(inner.size(), 1));

  Scatter rule{std::vector<std::optional<Sym>>(depth), Op::Add};
  for (const Sym& index : axes_of(inner, indices.rank() - 1)) rule.indices.emplace_back(index);
  std::vector<Value> picks;
  for (int64_t k = 0; k < depth; ++k)
    picks.push_back(view(indices, pick_shape, joined(axes_of(outer), {Sym(k)})));
  return scatter(data, fit(cast(op.operand(2), type), joined(outer, inner)), picks, rule);
}

Parts pad_with_value(const Operation& op) {
  const double fill = op.has("pad_val") ? op.real("pad_val") : 0;
  const Value x = fill == 0 ? op.operand(0) : op.number(0);
  const auto amounts = [&](std::string_view name) {
    const Extents values = op.integers(name);
    if (values.size() != x.rank() || std::ranges::any_of(values, [](int64_t n) { return n < 0; })) {
      fail("'{}' is {}, but should have an amount that is not negative for each of {} axes", name,
           to_string(shape_of(values)), x.rank());
    }
    return shape_of(values);
  };
  return pad(x, amounts("head"), amounts("tail"), Scalar::real(x.dtype(), fill));
}

/// The first elements along each axis.
Value corner(Value x, const Shape& shape) {
  const auto fits = [](const Sym& part, const Sym& whole) { return part.value() <= whole.value(); };
  if (!std::ranges::equal(shape, x.shape(), fits))
    fail("a tensor of shape {} has no part of shape {}", to_string(x.shape()), to_string(shape));
  return view(x, shape, axes_of(shape));
}

Parts unpad(const Operation& op) { return corner(op.operand(0), op.result_shape()); }

/// As Python slices. An axis that `shrink_axis_mask` names keeps an extent of 1, which the result's
/// declared shape removes.
Parts strided_slice(const Operation& op) {
  for (const char* name : {"ellipsis_mask", "new_axis_mask"}) {
    if (op.flag(name)) fail("'{}' is not supported", name);
  }
  Value x = op.operand(0);
  const Extents begins = op.integers("begin", 1);
  const Extents ends = op.integers("end", 2);
  const Extents steps =
      op.size() > 3 || op.has("strides") ? op.integers("strides", 3) : Extents(begins.size(), 1);
  if (ends.size() != begins.size() || steps.size() != begins.size() || begins.size() > x.rank()) {
    fail("{} beginnings, {} ends and {} strides do not fit a tensor of shape {}", begins.size(),
         ends.size(), steps.size(), to_string(x.shape()));
  }
  for (int axis = 0; axis < begins.size(); ++axis) {
    const auto masked = [&](const char* name) {
      return op.has(name) && (op.integer(name) >> axis & 1) != 0;
    };
    const int64_t extent = x.extent(axis).value();
    const int64_t step = steps[axis];
    if (step == 0) fail("a stride is 0");
    const auto from_start = [&](int64_t index) { return index < 0 ? index + extent : index; };
    if (masked("shrink_axis_mask")) {
      const int64_t index = from_start(begins[axis]);
      if (index < 0 || index >= extent) fail("axis {} has no index {}", axis, begins[axis]);
      x = slice(x, axis, index, 1);
      continue;
    }
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = low + extent;
    const auto limit = [&](const char* mask, int64_t index, int64_t furthest) {
      return masked(mask) ? furthest : std::clamp(from_start(index), low, high);
    };
    const int64_t begin = limit("begin_mask", begins[axis], step > 0 ? low : high);
    const int64_t end = limit("end_mask", ends[axis], step > 0 ? high : low);
    const int64_t count = ceil_div(step > 0 ? end - begin : begin - end, std::abs(step));
    x = slice(x, axis, count > 0 ? begin : 0, std::max<int64_t>(count, 0), step);
  }
  return x;
}

Parts change_format(const Operation& op) {
  const std::string format = op.text("dst_format");
  if (format == kFractal) return to_fractal(op.operand(0));
  if (!op.is_fractal(0) && op.has("src_format") && op.text("src_format") != kFractal) {
    fail("converting {} to {} is not supported; one side must be {}", op.text("src_format"), format,
         kFractal);
  }
  const Value padded = from_fractal(op.operand(0));
  Shape shape = op.result_shape();
  if (shape.size() < padded.rank()) shape.insert(shape.begin(), padded.rank() - shape.size(), 1);
  return corner(padded, shape);
}

/// The importer itself gives the first operand of an assignment its new value.
Parts last_operand(const Operation& op) { return op.parts(op.size() - 1); }

}  // namespace

Family layout_operators() {
  return {
      {"Assign", 2, 2, last_operand},
      {"BroadcastTo", 1, 2, [](const Operation& op) { return op.parts(0); }},
      {"Concat", 1, kMaxTensors, by_parts(join, 0, kMaxTensors)},
      {"Gather", 2, 3, by_parts(pick)},
      {"InplaceAssign", 2, 3, last_operand},
      {"OneHot", 3, 4, one_hot},
      {"PadAkg", 1, 1, pad_with_value},
      {"Reshape", 1, 2, by_parts(reshape_to_result)},
      {"StridedSlice", 1, 4, by_parts(strided_slice)},
      {"TensorScatterAdd", 3, 3, scatter_add},
      {"TransData", 1, 1, by_parts(change_format)},
      {"Transpose", 1, 2, by_parts(permute)},
      {"UnPadAkg", 1, 1, by_parts(unpad)},
  };
}

}  // namespace ferrule::composite
