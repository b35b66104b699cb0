// Reductions, matrix products and convolutions. Float16 is summed in float32.
#include <algorithm>

#include "import/axes.hpp"
#include "import/composite/operators.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::composite {
namespace {

Value reduce_axes(Op combine, const Operation& op) {
  Value x = cast(op.operand(0), op.arithmetic_type(0, 1));
  if (x.rank() == 0) x = reshape(x, {1});
  std::vector<int> axes;
  for (const int64_t axis : op.integers("axis", 1)) axes.push_back(normalize_axis(axis, x.rank()));
  if (axes.empty()) axes = identity_order(x.rank());
  // The declared shape wins over `keep_dims`.
  Shape kept = x.shape();
  for (const int axis : axes) kept[axis] = 1;
  return reduce(combine, x, axes, kept == op.result_shape());
}

Parts any(const Operation& op) {
  const Value truth = cast(cast(op.operand(0), DType::Bool), DType::I32);
  return less(0, reduce(Op::Max, truth, identity_order(truth.rank()), false));
}

Parts multiply_matrices(const Operation& op) {
  if (op.flag("pack_b")) fail("'pack_b' is not supported");
  const auto plain = [&](size_t position) {
    const Value x = cast(op.operand(position), op.arithmetic_type());
    return op.is_fractal(position) ? from_fractal(x) : x;
  };
  const auto factor = [&](size_t position, const char* flag) {
    const Value x = plain(position);
    if (!op.flag(flag)) return x;
    if (x.rank() < 2) fail("'{}' is set for a tensor of shape {}", flag, to_string(x.shape()));
    return transpose_matrices(x);
  };
  const Value left = factor(0, "transpose_a");
  Value result = matmul(left, factor(1, "transpose_b"));
  if (op.size() > 2) result = result + plain(2);
  return op.result().is_fractal ? to_fractal(result) : result;
}

/// The last two of a list that has a positive number for each axis.
Extents spatial_setting(const Operation& op, std::string_view name) {
  const Extents all = op.has(name) ? op.integers(name) : Extents{1};
  if (all.empty() || std::ranges::min(all) < 1)
    fail("'{}' is {}, but should hold positive numbers", name, to_string(shape_of(all)));
  return {all[all.size() - std::min<size_t>(all.size(), 2)], all.back()};
}

/// The data is NHWC and the weights are OHWI, whatever the attribute `format` says.
Parts convolve_2d(const Operation& op) {
  const Value x = cast(op.operand(0), op.arithmetic_type());
  const Value weights = cast(op.operand(1), op.arithmetic_type());
  const Extents& declared = op.result().shape;
  if (x.rank() != 4 || weights.rank() != 4 || declared.size() != 4)
    fail("the data, the weights and the result must each have 4 axes");
  const Extents strides = spatial_setting(op, "stride");
  const Extents dilations = spatial_setting(op, "dilation");
  const Extents pads = op.has("pad_list") ? op.integers("pad_list") : Extents(4);
  if (pads.size() != 4 || std::ranges::min(pads) < 0) {
    fail("'pad_list' is {}, but should have amounts for the top, bottom, left and right",
         to_string(shape_of(pads)));
  }

  std::vector<WindowAxis> window;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t taps = weights.extent(1 + axis).value();
    const int64_t padded = x.extent(1 + axis).value() + pads[2 * axis] + pads[2 * axis + 1];
    const int64_t reach = checked_mul(taps - 1, dilations[axis]) + 1;
    const int64_t most = std::max<int64_t>(floor_div(padded - reach, strides[axis]) + 1, 0);
    if (declared[1 + axis] > most) {
      fail("'{}' is declared with {} {}, but the convolution gives {}", op.result().name,
           declared[1 + axis], axis == 0 ? "rows" : "columns", most);
    }
    window.push_back({declared[1 + axis], taps, strides[axis], dilations[axis], pads[2 * axis]});
  }
  const char* groups = op.has("group") ? "group" : "groups";
  const Value data = channels_first(x);
  const Value result =
      convolve(data, channels_first(weights), window, op.has(groups) ? op.integer(groups) : 1);
  return channels_last(result);
}

}  // namespace

Family reduction_operators() {
  return {
      {"Conv2D", 2, 2, convolve_2d},
      {"ElemAny", 1, 1, any},
      {"MatMul", 2, 3, multiply_matrices},
      {"ReduceMax", 1, 2, [](const Operation& op) { return reduce_axes(Op::Max, op); }},
      {"ReduceSum", 1, 2, by_parts([](const Operation& op) { return reduce_axes(Op::Add, op); })},
  };
}

}  // namespace ferrule::composite
