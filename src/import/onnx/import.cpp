#include "import/onnx/import.hpp"

#include <fmt/format.h>

#include "import/onnx/definitions.hpp"
#include "import/onnx/encodings.hpp"
#include "import/onnx/external.hpp"
#include "import/onnx/inputs.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/survey.hpp"
#include "import/onnx/tensors.hpp"
#include "import/onnx/walk.hpp"

namespace ferrule::onnx {
namespace {

bool is_supported(const OperatorName& name) {
  return find_operator(name) != nullptr || find_definition(name, kNewestOpset) != nullptr;
}

void check_operators(const Model& model, const Backends* backends) {
  const auto is_custom = [&](const OperatorName& op) {
    return is_custom_operator(op, model, backends);
  };
  std::vector<std::string> missing;
  for (const auto& [name, use] : survey(model, is_custom)) {
    if (is_supported(name) || is_custom(name)) continue;
    missing.push_back(fmt::format("{} (domain {}, node '{}'{})",
                                  to_string(OperatorName{"", name.type, name.overload}),
                                  name.domain.empty() ? "ai.onnx" : name.domain, use.example,
                                  use.count > 1 ? fmt::format(" and {} more", use.count - 1) : ""));
  }
  if (!missing.empty()) {
    fail(
        "a custom operator or a back end (docs/external.md) must supply the unsupported "
        "operator{}: {}",
        missing.size() > 1 ? "s" : "", fmt::join(missing, ", "));
  }
}

/// Such as "float32" or "sequence of int64".
std::string describe_type(const Declaration& value) {
  if (value.kind == "tensor") return element_type_name(value.element_type);
  if (value.element_type == 0) return value.kind;
  return fmt::format("{} of {}", value.kind, element_type_name(value.element_type));
}

/// Declared shapes are not checked: they go stale whenever a model is edited or given new shapes.
/// Nor is being optional, which ONNX's runtimes overlook.
void check_output(const Declaration& output, Value value) {
  if (output.kind == "tensor" && output.element_type == 0) return;
  const Container container = value.type().container;
  const bool is_sequence =
      container == Container::Sequence || container == Container::OptionalSequence;
  const std::string kind = is_sequence ? "sequence" : "tensor";
  const bool has_kind =
      output.kind == kind || output.kind == (is_sequence ? "optional sequence" : "optional");
  const std::string element = element_type_name(output.element_type);
  if (!has_kind || (output.element_type != 0 && element != name_of(value.dtype()))) {
    fail("output '{}' is declared as {}, but the model computes {}{}", output.name,
         describe_type(output), is_sequence ? "sequence of " : "", value.dtype());
  }
}

SourceTensor describe(const Declaration& tensor) {
  return {tensor.name, describe_type(tensor),
          tensor.shape ? spell(*tensor.shape) : std::vector<std::string>{"..."}};
}

uint64_t weight_bytes(const std::vector<NodeRecord>& nodes, const Initializers& initializers) {
  uint64_t total = 0;
  for (const auto& [name, tensor] : initializers) total += declared_bytes(tensor);
  for (const NodeRecord& node : nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* tensor = std::get_if<StoredTensor>(&attribute))
        total += declared_bytes(*tensor);
      if (const auto* graph = std::get_if<GraphRecord>(&attribute))
        total += weight_bytes(graph->nodes, graph->initializers);
    }
  }
  return total;
}

}  // namespace
}  // namespace ferrule::onnx

namespace ferrule {

Graph import_onnx(std::span<const std::byte> model, const ImportOptions& options) {
  const onnx::Model source = onnx::read_model(model);
  if (source.body.opset) onnx::check_opset(*source.body.opset);
  onnx::check_operators(source, options.backends);
  Graph graph;
  onnx::TensorReader tensors(options.path);
  const Values outputs =
      onnx::walk(graph, source, onnx::bind_inputs(graph, source, options), tensors, options);
  if (outputs.empty()) fail("the model has no outputs");
  for (size_t i = 0; i < outputs.size(); ++i) {
    onnx::check_output(source.outputs[i], outputs[i]);
    graph.add_output(source.outputs[i].name, materialize(outputs[i]));
  }
  if (options.files_read != nullptr)
    options.files_read->assign(tensors.files().begin(), tensors.files().end());
  return graph;
}

SourceDescription describe_onnx(std::span<const std::byte> model) {
  const onnx::Model source = onnx::read_model(model);
  SourceDescription result{
      .format = source.body.opset ? fmt::format("ONNX, opset {}", *source.body.opset) : "ONNX",
      .producer = source.producer,
      .weight_bytes = onnx::weight_bytes(source.body.nodes, source.initializers)};
  for (const onnx::Declaration& input : source.inputs) {
    if (!source.initializers.contains(input.name)) result.inputs.push_back(onnx::describe(input));
  }
  for (const onnx::Declaration& output : source.outputs) {
    result.outputs.push_back(onnx::describe(output));
  }
  onnx::add_encodings(source, result);
  for (const auto& [name, use] : onnx::survey(source)) {
    result.operators[to_string(name)] = use.count;
    if (!onnx::is_supported(name)) result.unsupported.push_back(to_string(name));
  }
  for (const auto& [name, function] : source.functions) {
    result.weight_bytes += onnx::weight_bytes(function.body.nodes, {});
  }
  return result;
}

}  // namespace ferrule
