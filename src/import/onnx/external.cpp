#include "import/onnx/external.hpp"

#include <algorithm>
#include <set>

#include "external/offers.hpp"
#include "graph/print.hpp"
#include "import/onnx/operators.hpp"
#include "support/overloaded.hpp"

namespace ferrule::onnx {
namespace {

/// Claims don't tell overloads apart.
std::string claimed_name(const OperatorName& op) {
  return to_string(OperatorName{op.domain, op.type});
}

bool is_mentioned(const OperatorName& op, const Backends* backends) {
  return backends != nullptr && backends->mention(claimed_name(op));
}

Values present(const ExternalNodes::Operands& operands) {
  Values values;
  for (const std::optional<Value>& operand : operands) {
    if (operand) values.push_back(*operand);
  }
  return values;
}

std::vector<external::Type> declared_types(const NodeRecord& record, const SizesByName& sizes) {
  std::vector<external::Type> types(record.outputs.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const std::string& name = record.outputs[i];
    if (name.empty()) continue;
    const std::optional<Declaration> declared = declared_output(record, i);
    if (!declared || declared->kind != "tensor" || declared->element_type == 0 ||
        !declared->shape) {
      fail(
          "the model's value_info gives no element type and shape for '{}'; add them, or give the "
          "operator output_types",
          name);
    }
    for (const Dimension& dimension : *declared->shape) {
      const auto* size = std::get_if<std::string>(&dimension);
      if (size != nullptr && !sizes.contains(*size)) {
        fail(
            "the dimension '{}' of '{}' in the model's value_info is none of its inputs'; give the "
            "operator output_types",
            *size, name);
      }
    }
    types[i] = {element_type_name(declared->element_type), *declared->shape};
  }
  return types;
}

}  // namespace

bool is_custom_operator(const OperatorName& op, const Model& model, const Backends* backends) {
  const bool is_defined = find_operator(op) != nullptr || model.functions.contains(op);
  return is_mentioned(op, backends) &&
         (!is_defined || backends->definer_of(claimed_name(op)) != nullptr);
}

ExternalNodes::ExternalNodes(const Model& model, const Backends* backends, TensorReader& tensors,
                             const std::vector<std::pair<std::string, Value>>& inputs)
    : model_(model), backends_(backends), tensors_(tensors) {
  const std::map<std::string, Value> values(inputs.begin(), inputs.end());
  for (const Declaration& input : model.inputs) {
    if (input.kind != "tensor" || !input.shape || !values.contains(input.name)) continue;
    for (int axis = 0; axis < input.shape->size(); ++axis) {
      if (const auto* name = std::get_if<std::string>(&input.shape->at(axis)))
        dimensions_.emplace(*name, values.at(input.name).extent(axis));
    }
  }
}

ExternalNodes::Operands ExternalNodes::define_custom(const NodeRecord& record, const Scope& scope,
                                                     Site& site, const Operands& inputs) const {
  external::Node node = describe(record, scope);
  const external::Backend* definer = backends_->definer_of(operator_of(node));
  const external::OutputTypes infer =
      definer != nullptr ? definer->custom_operators.at(operator_of(node)) : nullptr;
  SizesByName sizes = dimensions_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) {
      node.inputs[i].reset();
      continue;
    }
    const TensorType& type = inputs[i]->type();
    if (!type.is_tensor())
      reject("external code takes only tensors, but '{}' is {}", record.inputs[i], to_string(type));
    node.inputs[i]->type = to_external(type);
    if (const auto known = infer ? site.known().constant(*inputs[i]) : std::nullopt)
      node.inputs[i] = to_external(record.inputs[i], *known);
    for (const Sym& extent : type.shape) {
      if (!extent.is_constant()) sizes.emplace(to_string(extent), extent);
    }
  }

  std::vector<TensorType> types;
  try {
    const std::vector<external::Type> given = infer ? infer(node) : declared_types(record, sizes);
    if (given.size() != record.outputs.size())
      fail("it has {} outputs, but output_types gives {}", record.outputs.size(), given.size());
    for (size_t i = 0; i < given.size(); ++i) {
      if (record.outputs[i].empty()) continue;
      const Shape& shape = types.emplace_back(from_external(given[i], sizes)).shape;
      require(site.graph(), shape,
              fmt::format("the shape {} of '{}' must not be negative", to_string(shape),
                          record.outputs[i]));
      require_within_limit(site.graph(), shape);
    }
  } catch (const Error& error) {
    throw Rejection(error.what());
  }

  const Values yields = add_extern(site.graph(), {}, present(inputs), types);
  Operands outputs;
  auto next = yields.begin();
  for (const std::string& name : record.outputs)
    outputs.push_back(name.empty() ? std::nullopt : std::optional(*next++));
  return outputs;
}

void ExternalNodes::offer(const NodeRecord& record, const Scope& scope, Graph& graph, NodeId first,
                          const Operands& inputs, Operands& outputs) const {
  if (!is_mentioned(record.op, backends_)) return;
  Values operands = present(inputs);
  const auto is_tensor = [](Value x) { return x.type().is_tensor(); };
  if (!std::ranges::all_of(joined(operands, present(outputs)), is_tensor)) return;

  external::Node node = describe(record, scope);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) node.inputs[i].reset();
  }
  std::set<NodeId> seen;
  for (size_t i = 0; i < record.outputs.size(); ++i) {
    if (record.outputs[i].empty()) continue;
    if (i >= outputs.size()) return;  // The walk refuses the node.
    // An output needs a node of its own, which that of an Identity lacks.
    Value& output = *outputs[i];
    if (output.id() < first || output.node().is<Input>() || !seen.insert(output.id()).second)
      output = graph.add(Map{Expr::operand(0, output.dtype())}, {output}, output.type());
    operands.push_back(output);
  }
  int length = 0;
  for (NodeId id = first; id < graph.size(); ++id) length += graph[id].is<Input>() ? 0 : 1;
  graph.add(Offer{std::make_shared<const OfferedNode>(OfferedNode{std::move(node)}), length},
            operands, {});
}

external::Node ExternalNodes::describe(const NodeRecord& record, const Scope& scope) const {
  external::Node node{scope.path_to(record), record.op.domain, record.op.type};
  const auto imported = model_.opsets.find(node.domain);
  node.opset = node.domain.empty() ? scope.opset().value_or(0)
                                   : (imported != model_.opsets.end() ? imported->second : 0);
  for (const auto& [name, attribute] : scope.attributes_of(record))
    node.attributes.emplace(name, convert(std::string(name), *attribute));
  const auto named = [](const std::string& name) {
    return name.empty() ? std::nullopt : std::optional(external::Tensor{name});
  };
  for (const std::string& name : record.inputs) node.inputs.push_back(named(name));
  for (const std::string& name : record.outputs) node.outputs.push_back(named(name));
  return node;
}

external::Attribute ExternalNodes::convert(const std::string& name,
                                           const Attribute& attribute) const {
  using Result = external::Attribute;
  const auto refuse = [&](const auto&) -> Result {
    reject("the attribute '{}' is of a kind that external code cannot take", name);
  };
  return match(
      attribute, [](int64_t value) { return Result(value); },
      [](float value) { return Result(static_cast<double>(value)); },
      [](const std::string& value) { return Result(value); },
      [](const BinaryString& value) { return Result(value.bytes); },
      []<class T>(const std::vector<T>& values) { return Result(values); },
      [&](const StoredTensor& tensor) { return Result(to_external(name, tensors_.read(tensor))); },
      refuse);
}

}  // namespace ferrule::onnx
