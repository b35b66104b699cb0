// The Reduce family, ArgMax and ArgMin, and running totals.
#include <limits>

#include "graph/layers.hpp"
#include "graph/sequential.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// The axes that a node reduces.
struct Axes {
  std::vector<int> list;
  bool keep;

  Value reduce(Op op, Value x) const { return ferrule::reduce(op, x, list, keep); }
  Value sum(Value x) const { return reduce(Op::Add, x); }
};

using Reduction = Value (*)(Value x, const Axes& axes);

/// The axes are an attribute before `opset`, and an operand from then on.
auto reduction(Reduction compute, int64_t opset = 18) {
  return [=](const Node& node) {
    const Value x = node.input(0);
    const auto listed = node.moved_integers("axes", opset, 1).value_or(std::vector<int64_t>{});
    Axes axes{resolve_axes(listed, x.rank()), node.flag("keepdims", true)};
    if (!node.flag("noop_with_empty_axes") && listed.empty()) axes.list = axes_from(0, x.rank());
    return cast(compute(x, axes), x.dtype());
  };
}

Value as_float(Value x) { return is_integer(x.dtype()) ? cast(x, DType::F64) : x; }
Value as_number(Value x) { return x.dtype() == DType::Bool ? cast(x, DType::U8) : x; }

Value total(Value x, const Axes& axes) { return axes.sum(x); }
Value product_of(Value x, const Axes& axes) { return axes.reduce(Op::Mul, x); }
Value average(Value x, const Axes& axes) {
  // The sum of narrow integers would wrap where their mean does not.
  return mean(is_integer(x.dtype()) && size_of(x.dtype()) < 8 ? cast(x, DType::I64) : x, axes.list,
              axes.keep);
}
Value greatest(Value x, const Axes& axes) { return axes.reduce(Op::Max, as_number(x)); }
Value least(Value x, const Axes& axes) { return axes.reduce(Op::Min, as_number(x)); }
Value l1_norm(Value x, const Axes& axes) { return axes.sum(abs(x)); }
Value sum_of_squares(Value x, const Axes& axes) { return axes.sum(x * x); }
Value l2_norm(Value x, const Axes& axes) { return sqrt(sum_of_squares(as_float(x), axes)); }
Value log_sum(Value x, const Axes& axes) { return log(axes.sum(as_float(x))); }

Value log_sum_exp(Value x, const Axes& axes) {
  x = as_float(x);
  // Subtracting the maximum prevents overflow, but an infinite one would make NaN.
  const Value top = reduce(Op::Max, x, axes.list, true);
  const Value shift = where(less(abs(top), std::numeric_limits<double>::infinity()), top, 0);
  const Value sums = axes.sum(exp(x - shift));
  return log(sums) + reshape(shift, sums.shape());
}

auto index_of(Op op) {
  return [op](const Node& node) {
    const Value x = node.input(0);
    return index_of_extreme(op, x, resolve_axis(node.integer("axis", 0), x.rank()),
                            node.flag("keepdims", true),
                            node.flag("select_last_index") ? Tie::Last : Tie::First);
  };
}

auto running(Op op) {
  return [op](const Node& node) {
    const Value x = node.input(0);
    const std::vector<int64_t> listed = node.known_integers(1, "axis");
    require_length(listed.size(), 1, "axis");
    const int axis = resolve_axis(listed.front(), x.rank());
    return running_totals(
        op, x, axis, {.is_reversed = node.flag("reverse"), .is_exclusive = node.flag("exclusive")});
  };
}

}  // namespace

Family reduction_operators() {
  return {
      {"ArgMax", index_of(Op::Max)},        {"ArgMin", index_of(Op::Min)},
      {"CumProd", running(Op::Mul)},        {"CumSum", running(Op::Add)},
      {"ReduceL1", reduction(l1_norm)},     {"ReduceL2", reduction(l2_norm)},
      {"ReduceLogSum", reduction(log_sum)}, {"ReduceLogSumExp", reduction(log_sum_exp)},
      {"ReduceMax", reduction(greatest)},   {"ReduceMean", reduction(average)},
      {"ReduceMin", reduction(least)},      {"ReduceProd", reduction(product_of)},
      {"ReduceSum", reduction(total, 13)},  {"ReduceSumSquare", reduction(sum_of_squares)},
  };
}

}  // namespace ferrule::onnx
