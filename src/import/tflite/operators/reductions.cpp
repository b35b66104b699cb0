// Reductions, running sums and searches.
#include <algorithm>

#include "graph/layers.hpp"
#include "graph/sequential.hpp"
#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

/// An axis may be listed twice.
std::vector<int> reduced_axes(const Node& node) {
  const Extents listed = node.integers(1, "axes");
  const int rank = node.input(0).rank();
  std::vector<int> axes;
  for (const int64_t axis : rank > 0 ? listed : Extents()) {
    if (std::ranges::count(axes, resolve_axis(axis, rank)) == 0)
      axes.push_back(resolve_axis(axis, rank));
  }
  return axes;
}

Value reduced(const Node& node, Op op, Value x) {
  return reduce(op, x, reduced_axes(node), node.options<schema::ReducerOptions>().keep_dims());
}

/// How many elements each result comes from, but at least 1.
Value count_like(const Node& node, Value model) {
  return size_like(model, max(product(select_items(node.input(0).shape(), reduced_axes(node))), 1));
}

double scale_ratio(const Node& node) {
  return static_cast<double>(node.input_encoding().scale) / node.output_encoding().scale;
}

Value sum_of(const Node& node) {
  if (!node.is_quantized()) return reduced(node, Op::Add, node.number_input(0));
  return encode(rescale(reduced(node, Op::Add, node.centered_input(0)), scale_ratio(node)),
                node.output_encoding());
}

/// The count divides the multiplier, which first gains as many bits as it will lose.
Value quantized_mean(const Node& node) {
  const Value sums = reduced(node, Op::Add, node.centered_input(0));
  const Multiplier ratio = to_multiplier(scale_ratio(node));
  const auto divide = [&](std::span<const Expr> at) {
    const Expr gained = least(floor_log2(at[1]), int32(31 + ratio.exponent));
    const Expr widened = cast(int32(ratio.significand), DType::I64) << cast(gained, DType::I64);
    return rescale(at[0], cast(widened / cast(at[1], DType::I64), DType::I32),
                   int32(ratio.exponent) - gained);
  };
  return encode(map({sums, count_like(node, sums)}, divide), node.output_encoding());
}

Value mean_of(const Node& node) {
  if (node.is_quantized()) return quantized_mean(node);
  const Value x = node.number_input(0);
  const Value sums = reduced(node, Op::Add, is_float(x.dtype()) ? x : cast(x, DType::I64));
  return cast(sums / count_like(node, sums), x.dtype());
}

Value product_of(const Node& node) { return reduced(node, Op::Mul, node.number_input(0)); }

Value ordered_input(const Node& node) {
  return node.input(0, {DType::F32, DType::I8, DType::U8, DType::I16, DType::I32, DType::I64});
}

auto extreme(Op op) {
  return [op](const Node& node) { return reduced(node, op, ordered_input(node)); };
}

auto logical(Op op) {
  return [op](const Node& node) {
    return cast(reduced(node, op, cast(node.input(0, {DType::Bool}), DType::U8)), DType::Bool);
  };
}

Value as_indices(Value indices, const Tensor& output) {
  if (!is_signed(dtype_of(output)) || size_of(dtype_of(output)) < 2)
    fail("its indices cannot be {}", type_name(output));
  return cast(indices, dtype_of(output));
}

auto position_of(Op op) {
  return [op](const Node& node) {
    const Value x = ordered_input(node);
    return as_indices(index_of_extreme(op, x, node.axis(1, x.rank()), false, Tie::First),
                      node.output_tensor());
  };
}

Outputs top_k(const Node& node) {
  const Value x = ordered_input(node);
  const int axis = resolve_axis(-1, x.rank());
  const Sym k = node.extents(1, "k", 1).front();
  require(node.graph(), {x.extent(axis) - k},
          fmt::format("its k is over the {} elements of the last axis", x.extent(axis)));
  const Value indices = argsort(x, axis, k, true);
  return std::vector{take_along(x, indices, axis), as_indices(indices, node.output_tensor(1))};
}

Value cumulative_sum(const Node& node) {
  const auto& options = node.options<schema::CumsumOptions>();
  const Value x = node.number_input(0);
  return running_totals(Op::Add, x, node.axis(1, x.rank()),
                        {.is_reversed = options.reverse(), .is_exclusive = options.exclusive()});
}

}  // namespace

Family reduction_operators() {
  return {
      {"ARG_MAX", position_of(Op::Max)},
      {"ARG_MIN", position_of(Op::Min)},
      {"CUMSUM", cumulative_sum},
      {"MEAN", mean_of},
      {"REDUCE_ALL", logical(Op::Min)},
      {"REDUCE_ANY", logical(Op::Max)},
      {"REDUCE_MAX", extreme(Op::Max)},
      {"REDUCE_MIN", extreme(Op::Min)},
      {"REDUCE_PROD", product_of},
      {"SUM", sum_of},
      {"TOPK_V2", top_k},
  };
}

}  // namespace ferrule::tflite
