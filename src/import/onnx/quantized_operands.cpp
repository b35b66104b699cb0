#include "import/onnx/quantized_operands.hpp"

#include "graph/quantized.hpp"

namespace ferrule::onnx {
namespace {

bool is_byte(DType type) { return type == DType::I8 || type == DType::U8; }

}  // namespace

Value steps_input(const Node& node, int position) {
  const Value x = node.input(position);
  if (!is_byte(x.dtype()))
    reject("input number {} is {}, but must be int8 or uint8", position + 1, x.dtype());
  return x;
}

Value parameter_along(const Node& node, int position, Value x, int axis, std::string_view role) {
  const Value parameter = node.input(position);
  if (product(parameter.shape()) == 1) return reshape(parameter, {});
  const std::string complaint =
      fmt::format("its {} has shape {}, which does not fit a tensor of shape {}", role,
                  to_string(parameter.shape()), to_string(x.shape()));
  if (parameter.rank() != 1) throw Error(complaint);
  if (axis < 0 || axis >= x.rank()) return reshape(conform(parameter, {1}, complaint), {});
  const Sym& extent = x.extent(axis);
  const Sym step = broadcast_step(node.graph(), parameter.extent(0), extent, complaint);
  return along_axis(view(parameter, {extent}, {Sym::axis(0, extent) * step}), axis, x.rank());
}

std::optional<Value> scalar_zero_point(const Node& node, int position) {
  if (!node.has_input(position)) return std::nullopt;
  steps_input(node, position);
  return node.scalar_input(position);
}

Value dequantized_input(const Node& node, int position) {
  const Value steps = centred(steps_input(node, position), scalar_zero_point(node, position + 2));
  return cast(steps, DType::F32) * node.scalar_input(position + 1);
}

Value finish_steps(const Node& node, Value steps, int position, DType fallback) {
  const std::optional<Value> zero = scalar_zero_point(node, position);
  return round_to_steps(steps, zero, zero ? zero->dtype() : fallback);
}

Value quantized_output(const Node& node, Value x, int position, DType fallback) {
  return finish_steps(node, x / node.scalar_input(position), position + 1, fallback);
}

DynamicallyQuantized::DynamicallyQuantized(Value x) {
  constexpr double kSteps = 255;
  const std::vector<int> axes = axes_from(0, x.rank());
  const Value low = minimum(reduce(Op::Min, x, axes, false), 0);
  const Value high = maximum(reduce(Op::Max, x, axes, false), 0);
  scale = where(equal(low, high), scalar_like(x, 1), high - low) / kSteps;
  zero = round_to_steps(-low / scale, std::nullopt, DType::U8);
  steps = round_to_steps(x / scale, zero, DType::U8);
}

}  // namespace ferrule::onnx
