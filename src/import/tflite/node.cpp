#include "import/tflite/node.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace ferrule::tflite {
namespace {

Encoding byte_encoding_of(const Tensor& tensor) {
  if (const DType dtype = dtype_of(tensor); dtype != DType::I8 && dtype != DType::U8)
    fail("tensor '{}' is {}, but must be int8 or uint8", tensor.name, type_name(tensor));
  return encoding_of(tensor);
}

}  // namespace

Node::Node(const Model& model, const Operation& operation, std::vector<std::optional<Value>> inputs,
           Graph& graph, KnownValues& known)
    : model_(model),
      operation_(operation),
      inputs_(std::move(inputs)),
      graph_(graph),
      known_(known) {}

bool Node::has_input(int position) const {
  return position < input_count() && inputs_[position].has_value();
}

Value Node::input(int position) const {
  if (!has_input(position)) fail("it lacks input number {}", position + 1);
  last_read_ = std::max(last_read_, position);
  return inputs_[position].value();
}

Value Node::input(int position, std::initializer_list<DType> types) const {
  const Value x = input(position);
  if (std::ranges::count(types, x.dtype()) == 0) {
    const Tensor& tensor = input_tensor(position);
    fail("its input '{}' is {}, which is not supported here", tensor.name, type_name(tensor));
  }
  return x;
}

Value Node::number_input(int position) const {
  return input(position, {DType::F32, DType::I32, DType::I64});
}

const Tensor& Node::input_tensor(int position) const {
  input(position);
  return model_.tensors[operation_.inputs[position]];
}

const Tensor& Node::output_tensor(int position) const {
  if (position >= output_count()) fail("it lacks output number {}", position + 1);
  return model_.tensors[operation_.outputs[position]];
}

bool Node::is_quantized(int position) const {
  const DType dtype = input(position).dtype();
  return dtype == DType::I8 || dtype == DType::U8;
}

Encoding Node::input_encoding(int position) const {
  return byte_encoding_of(input_tensor(position));
}

Encoding Node::output_encoding() const { return byte_encoding_of(output_tensor()); }

Value Node::centered_input(int position) const {
  return centered(input(position), input_encoding(position).zero_point);
}

Extents Node::integers(int position, std::string_view role) const {
  const std::optional<std::vector<Sym>> values = known_.symbolic(index_input(position));
  if (!values || !is_static(*values))
    fail("its {} must be a short list that is known at compile time", role);
  return extents_of(*values);
}

int Node::axis(int position, int rank) const {
  const Extents values = integers(position, "axis");
  if (values.size() != 1) fail("it has {} axes, but must have one", values.size());
  return resolve_axis(values.front(), rank);
}

std::vector<Sym> Node::sizes(int position, std::string_view role,
                             std::optional<size_t> count) const {
  std::vector<Sym> values = known_.integers(index_input(position), std::string(role));
  if (count && values.size() != *count)
    fail("its {} has {} elements, but must have {}", role, values.size(), *count);
  // So no sum of a few of them overflows.
  for (Sym& value : values) {
    if (value.is_constant()) value = std::clamp(value.value(), -kMaxElements - 1, kMaxElements + 1);
  }
  return values;
}

Shape Node::extents(int position, std::string_view role, std::optional<size_t> count) const {
  Shape shape = sizes(position, role, count);
  require(graph_, shape, fmt::format("its {} {} must not be negative", role, spell_known(shape)));
  for (Sym& extent : shape) extent = shortened(graph_, extent);
  require_within_limit(graph_, shape);
  return shape;
}

void Node::check_all_read() const {
  for (int position = last_read_ + 1; position < input_count(); ++position) {
    if (has_input(position)) fail("it has {} inputs, but takes {}", position + 1, last_read_ + 1);
  }
}

const void* Node::empty_table() {
  static const flatbuffers::DetachedBuffer buffer = [] {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(flatbuffers::Offset<flatbuffers::Table>(builder.EndTable(builder.StartTable())));
    return builder.Release();
  }();
  return flatbuffers::GetRoot<flatbuffers::Table>(buffer.data());
}

void require_rank(Value x, int rank, std::string_view role) {
  if (x.rank() != rank)
    fail("its {} has the shape {}, but must have {} dimensions", role, to_string(x.shape()), rank);
}

Value without_axis(Value x, int axis) {
  x = conform(x, with_extent(x.shape(), axis, 1),
              fmt::format("axis {} of the shape {} is not 1", axis, to_string(x.shape())));
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return reshape(x, shape);
}

Value only_element(Value x, std::string_view role) {
  if (product(x.shape()) != 1)
    fail("its {} has the shape {}, but must be one number", role, to_string(x.shape()));
  return reshape(x, {});
}

Scalar padding_of(const Node& node) {
  const Tensor& output = node.output_tensor();
  const DType dtype = node.input(0).dtype();
  const bool has_zero_point = node.is_quantized() && !output.quantization.scales.empty();
  return Scalar::integer(dtype, has_zero_point ? node.output_encoding().zero_point : 0);
}

Bounds bounds_of(int8_t fused_activation) {
  using enum schema::ActivationFunctionType;
  switch (const schema::ActivationFunctionType function{fused_activation}) {
    case NONE: return {};
    case RELU: return {.low = 0};
    case RELU_N1_TO_1: return {-1, 1};
    case RELU6: return {0, 6};
    default:
      fail("the fused activation {} (number {}) is not supported",
           schema::EnumNameActivationFunctionType(function), fused_activation);
  }
}

Value activate(Value x, int8_t fused_activation) {
  const Bounds bounds = bounds_of(fused_activation);
  if (std::isfinite(bounds.low)) x = maximum(x, bounds.low);
  return std::isfinite(bounds.high) ? minimum(x, bounds.high) : x;
}

}  // namespace ferrule::tflite
