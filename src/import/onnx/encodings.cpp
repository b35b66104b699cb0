#include "import/onnx/encodings.hpp"

#include <algorithm>
#include <set>

#include "graph/scalar.hpp"
#include "import/onnx/tensors.hpp"

namespace ferrule::onnx {
namespace {

/// A scale and the zero point after it, among a node's inputs.
struct Pair {
  const NodeRecord* node = nullptr;
  size_t position = 0;
};

bool keeps_encoding(const NodeRecord& node) {
  static const std::set<std::string> kTypes{"Flatten", "Identity",  "MaxPool",  "Reshape",
                                            "Squeeze", "Transpose", "Unsqueeze"};
  return kTypes.contains(node.op.type) && !node.inputs.empty() && !node.outputs.empty();
}

bool is_linear(const NodeRecord& node) {
  return node.op.type.starts_with("QLinear") && node.op.type != "QLinearConcat";
}

class Encodings {
 public:
  explicit Encodings(const Model& model) : constants_(model.initializers) {
    for (const NodeRecord& node : model.body.nodes) note_result(node);
    std::for_each(model.body.nodes.rbegin(), model.body.nodes.rend(),
                  [&](const NodeRecord& node) { note_operands(node); });
  }

  void complete(SourceTensor& tensor, bool is_input) {
    const std::map<std::string, Pair>& pairs = is_input ? read_ : written_;
    const auto pair = pairs.find(tensor.name);
    if (pair == pairs.end()) return;
    const std::vector<std::string>& names = pair->second.node->inputs;
    const auto name_at = [&](size_t at) { return at < names.size() ? names[at] : ""; };
    const std::string zero_name = name_at(pair->second.position + 1);
    const std::optional<Scalar> scale = number(name_at(pair->second.position));
    const std::optional<Scalar> zero =
        zero_name.empty() ? Scalar::integer(DType::I32, 0) : number(zero_name);
    if (!scale || !zero || !is_integer(zero->dtype())) return;
    tensor.scales = {static_cast<float>(scale->as_real())};
    tensor.zero_points = {static_cast<int32_t>(zero->as_integer())};
  }

 private:
  void note_result(const NodeRecord& node) {
    if (node.outputs.empty()) return;
    const std::string& name = node.outputs[0];
    const auto value = node.attributes.find("value");
    if (node.op.type == "Constant" && value != node.attributes.end()) {
      if (const auto* tensor = std::get_if<StoredTensor>(&value->second))
        constants_[name] = *tensor;
    }
    if (node.op.type == "QuantizeLinear") written_[name] = {&node, 1};
    // Each operand comes with its own pair, and the result's pair follows those.
    if (is_linear(node)) written_[name] = {&node, node.inputs.size() > 6 ? 6U : 3U};
    if (keeps_encoding(node) && written_.contains(node.inputs[0]))
      written_[name] = written_[node.inputs[0]];
  }

  void note_operands(const NodeRecord& node) {
    if (node.inputs.empty()) return;
    if (node.op.type == "DequantizeLinear" || is_linear(node)) read_[node.inputs[0]] = {&node, 1};
    if (is_linear(node) && node.inputs.size() > 6) read_[node.inputs[3]] = {&node, 4};
    if (keeps_encoding(node) && read_.contains(node.outputs[0]))
      read_[node.inputs[0]] = read_[node.outputs[0]];
  }

  std::optional<Scalar> number(const std::string& name) {
    const auto found = constants_.find(name);
    if (found == constants_.end() || declared_bytes(found->second) > sizeof(double))
      return std::nullopt;
    try {
      const Array values = reader_.read(found->second);
      return values.size() == 1 ? std::optional(element(values, 0)) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;  // A model is described even if it cannot be compiled.
    }
  }

  Initializers constants_;
  TensorReader reader_{std::nullopt};
  std::map<std::string, Pair> read_;
  std::map<std::string, Pair> written_;
};

}  // namespace

void add_encodings(const Model& model, SourceDescription& description) {
  Encodings encodings(model);
  for (SourceTensor& input : description.inputs) encodings.complete(input, true);
  for (SourceTensor& output : description.outputs) encodings.complete(output, false);
}

}  // namespace ferrule::onnx
