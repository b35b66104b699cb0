#include "import/onnx/precision.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace ferrule::onnx {
namespace {

using Names = std::set<std::string_view>;

/// Whether an operator takes every type as it is, since it only moves elements, looks at shapes, or
/// does its own conversions.
bool keeps_types(std::string_view name, const BoundAttributes& attributes) {
  // clang-format off
  static const Names operators{
      "BitCast", "Cast", "CastLike", "DequantizeLinear", "QuantizeLinear",
      "com.microsoft.DequantizeLinear", "com.microsoft.QuantizeLinear",
      "com.microsoft.GatherBlockQuantized",
      "Bernoulli", "EyeLike", "OneHot", "RandomNormalLike", "RandomUniformLike", "Shape", "Size",
      "CenterCropPad", "Concat", "DepthToSpace", "Expand", "Flatten", "Identity", "Pad", "Reshape",
      "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
      "Compress", "Gather", "GatherElements", "GatherND", "ReverseSequence", "Scatter",
      "ScatterElements", "ScatterND", "TensorScatter", "Trilu", "Where",
      "If", "Loop", "Scan", "Optional", "OptionalGetElement", "OptionalHasElement"};
  // clang-format on
  if (const auto reduction = attributes.find("reduction"); reduction != attributes.end()) {
    const auto* text = std::get_if<std::string>(reduction->second);
    if (text != nullptr && *text != "none") return false;
  }
  return operators.contains(name) || name.find("Sequence") != std::string_view::npos;
}

/// Whether ONNX lets an operator's floats have different types.
bool mixes_floats(const OperatorName& op) {
  static const Names operators{"Attention", "BatchNormalization", "Dropout",          "GridSample",
                               "Pow",       "QLinearMatMul",      "RMSNormalization", "Resize",
                               "Upsample"};
  return !op.domain.empty() || operators.contains(op.type);
}

/// Stands for an operand, where an attribute gives a result's type.
constexpr int kNoOperand = -1;

/// The operand whose type a result has, if that is not the first one that it could come from.
std::optional<int> model_of(std::string_view name, int result) {
  static const std::map<std::pair<std::string_view, int>, int> operands{
      {{"Attention", 2}, 2},
      {{"BatchNormalization", 1}, 3},
      {{"BatchNormalization", 2}, 4},
      {{"LayerNormalization", 1}, kNoOperand},
      {{"LayerNormalization", 2}, kNoOperand},
      {{"MelWeightMatrix", 0}, kNoOperand},
      {{"RMSNormalization", 0}, 1},
      {{"SimplifiedLayerNormalization", 0}, 1},
      {{"SimplifiedLayerNormalization", 1}, kNoOperand},
      {{"com.microsoft.SkipLayerNormalization", 1}, kNoOperand},
      {{"com.microsoft.SkipLayerNormalization", 2}, kNoOperand},
      {{"com.microsoft.SkipSimplifiedLayerNormalization", 1}, kNoOperand},
      {{"com.microsoft.SkipSimplifiedLayerNormalization", 2}, kNoOperand},
  };
  const auto found = operands.find({name, result});
  return found == operands.end() ? std::nullopt : std::optional(found->second);
}

bool is_narrow_tensor(const std::optional<Value>& x) {
  return x && x->type().is_tensor() && is_storage_only(x->dtype());
}

}  // namespace

Precision::Precision(const NodeRecord& record, const BoundAttributes& attributes, Operands inputs)
    : name_(record.op.domain.empty() ? record.op.type : record.op.domain + "." + record.op.type),
      inputs_(std::move(inputs)),
      widens_(std::ranges::any_of(inputs_, is_narrow_tensor) && !keeps_types(name_, attributes)) {
  if (widens_ && !mixes_floats(record.op)) check_one_float_type(record);
}

/// Once they are widened, the definition cannot tell that they differ.
void Precision::check_one_float_type(const NodeRecord& record) const {
  std::optional<size_t> first;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i] || !is_float(inputs_[i]->dtype())) continue;
    if (!first) first = i;
    if (inputs_[i]->dtype() != inputs_[*first]->dtype()) {
      reject("'{}' is {} and '{}' is {}, but they must have one type", record.inputs[*first],
             inputs_[*first]->dtype(), record.inputs[i], inputs_[i]->dtype());
    }
  }
}

Precision::Operands Precision::widened_inputs() const {
  Operands inputs = inputs_;
  for (std::optional<Value>& x : inputs) {
    if (widens_ && is_narrow_tensor(x)) x = cast(*x, widened(x->dtype()));
  }
  return inputs;
}

Value Precision::narrowed(Value result, int position) const {
  if (!widens_) return result;
  const std::optional<int> model = model_of(name_, position);
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    const std::optional<Value>& x = inputs_[i];
    if (x && model.value_or(i) == i && widened(x->dtype()) == result.dtype())
      return cast(result, x->dtype());
  }
  return result;
}

}  // namespace ferrule::onnx
