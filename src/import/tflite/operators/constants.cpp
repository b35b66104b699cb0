// Tensors that follow from shapes and a few numbers.
#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

Value shape_of_input(const Node& node) {
  const DType dtype = dtype_of(node.output_tensor()) == DType::I64 ? DType::I64 : DType::I32;
  return cast(sizes(node.graph(), node.input(0).shape()), dtype);
}

Value rank_of_input(const Node& node) {
  return generate(node.graph(), {}, int32(node.input(0).rank()));
}

Value fill(const Node& node) {
  return broadcast_to(only_element(node.input(1), "value"), node.extents(0, "shape"));
}

Value zeros_like(const Node& node) {
  const Value x = node.number_input(0);
  return zeros(node.graph(), x.dtype(), x.shape());
}

Value range(const Node& node) {
  const Sym start = node.sizes(0, "start", 1).front();
  const Sym limit = node.sizes(1, "limit", 1).front();
  const Extents delta = node.integers(2, "delta");
  if (delta.size() != 1 || delta[0] == 0 || !std::in_range<int32_t>(delta[0]))
    fail("its delta must be one 32-bit number, and not 0");
  const Sym span = delta[0] > 0 ? limit - start : start - limit;
  require(node.graph(), {span}, "its delta leads away from its limit");
  const Sym count = shortened(node.graph(), ceil_div(span, std::abs(delta[0])));
  const Expr element = Expr::index(start + Sym::axis(0, count) * delta[0]);
  return generate(node.graph(), {count}, cast(element, node.input(0).dtype()));
}

Value one_hot(const Node& node) {
  const Value indices = cast(node.index_input(0), DType::I64);
  const Sym depth = node.extents(1, "depth", 1).front();
  const int axis = resolve_axis(node.options<schema::OneHotOptions>().axis(), indices.rank() + 1);
  const Value places = along_axis(iota(node.graph(), {depth}, 0), axis, indices.rank() + 1);
  return where(equal(with_axis(indices, axis), places), only_element(node.input(2), "on value"),
               only_element(node.input(3), "off value"));
}

}  // namespace

Family constant_operators() {
  return {
      {"FILL", fill},          {"ONE_HOT", one_hot},      {"RANGE", range},
      {"RANK", rank_of_input}, {"SHAPE", shape_of_input}, {"ZEROS_LIKE", zeros_like},
  };
}

}  // namespace ferrule::tflite
