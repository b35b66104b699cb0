#include "import/tflite/import.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "import/tflite/inputs.hpp"
#include "import/tflite/operators.hpp"

namespace ferrule::tflite {
namespace {

void check_operators(const Model& model) {
  std::map<std::string, std::vector<std::string_view>> uses;
  for (const Operation& operation : model.operations) {
    if (find_operator(operation.type) == nullptr) uses[operation.type].push_back(operation.name);
  }
  std::vector<std::string> missing;
  missing.reserve(uses.size());
  for (const auto& [type, nodes] : uses) {
    missing.push_back(
        fmt::format("{} (node '{}'{})", type, nodes.front(),
                    nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : ""));
  }
  if (!missing.empty())
    fail("the model has the unsupported operator{} {}", missing.size() > 1 ? "s" : "",
         fmt::join(missing, ", "));
}

/// Builds the operations in order, and keeps the value of each tensor.
class Walk {
 public:
  Walk(Graph& graph, const Model& model)
      : graph_(graph), model_(model), known_(graph), values_(model.tensors.size()) {}

  void define(int index, Value value) {
    const Tensor& tensor = model_.tensors[index];
    if (values_[index] || !tensor.data.empty())
      fail("the tensor '{}' is defined twice", tensor.name);
    if (value.dtype() != dtype_of(tensor)) {
      fail("the tensor '{}' is declared as {}, but is computed as {}", tensor.name,
           type_name(tensor), value.dtype());
    }
    values_[index] = value;
  }

  Value value_of(int index) {
    if (values_[index]) return *values_[index];
    const Tensor& tensor = model_.tensors[index];
    dtype_of(tensor);
    if (tensor.data.empty() && tensor.sparsity == nullptr && element_count(tensor.shape) > 0)
      fail("the tensor '{}' has no contents, and no earlier operator computes it", tensor.name);
    return *(values_[index] = constant(graph_, contents_of(tensor)));
  }

  void build(const Operation& operation) {
    try {
      graph_.set_sources({operation.name});
      std::vector<std::optional<Value>> inputs;
      inputs.reserve(operation.inputs.size());
      for (const int index : operation.inputs)
        inputs.push_back(index == kNoTensor ? std::nullopt : std::optional(value_of(index)));
      const Node node(model_, operation, std::move(inputs), graph_, known_);
      const std::vector<Value> outputs = find_operator(operation.type)->define(node).values;
      node.check_all_read();
      if (outputs.size() != operation.outputs.size())
        fail("it has {} outputs, but must have {}", operation.outputs.size(), outputs.size());
      for (size_t i = 0; i < outputs.size(); ++i)
        define(operation.outputs[i], with_short_extents(outputs[i]));
    } catch (const Error& error) {
      fail("node '{}': {}", operation.name, error.what());
    }
  }

 private:
  /// Tensors that share a buffer share its one copy.
  Array contents_of(const Tensor& tensor) {
    if (tensor.sparsity != nullptr) return read_contents(tensor);
    const std::tuple key(tensor.data.data(), tensor.data.size(), tensor.type,
                         element_count(tensor.shape));
    if (!contents_.contains(key)) contents_.emplace(key, read_contents(tensor));
    return contents_.at(key).reshaped(tensor.shape);
  }

  Graph& graph_;
  const Model& model_;
  KnownValues known_;
  std::vector<std::optional<Value>> values_;
  std::map<std::tuple<const std::byte*, size_t, schema::TensorType, int64_t>, Array> contents_;
};

std::vector<SourceTensor> describe(const Model& model, const std::vector<int>& indices,
                                   bool frees_sizes) {
  std::vector<SourceTensor> result;
  for (const int index : indices) {
    const Tensor& tensor = model.tensors[index];
    result.push_back({tensor.name, type_name(tensor), spell(declared_shape(tensor, frees_sizes)),
                      tensor.quantization.scales, tensor.quantization.zero_points});
  }
  return result;
}

}  // namespace
}  // namespace ferrule::tflite

namespace ferrule {

bool is_tflite(std::span<const std::byte> model) {
  return model.size() >= 8 && tflite::schema::ModelBufferHasIdentifier(model.data());
}

Graph import_tflite(std::span<const std::byte> model, const ImportOptions& options) {
  const tflite::Model source = tflite::read_model(model);
  tflite::check_operators(source);
  if (source.outputs.empty()) fail("the model has no outputs");
  Graph graph;
  tflite::Walk walk(graph, source);
  const std::vector<Value> inputs = tflite::bind_inputs(graph, source, options);
  for (size_t i = 0; i < inputs.size(); ++i) walk.define(source.inputs[i], inputs[i]);
  for (const tflite::Operation& operation : source.operations) walk.build(operation);
  graph.set_sources({});
  for (const int index : source.outputs) {
    const tflite::Tensor& tensor = source.tensors[index];
    if (is_complex(tensor)) fail("output '{}' is complex, which is not supported", tensor.name);
    graph.add_output(tensor.name, walk.value_of(index));
  }
  return graph;
}

SourceDescription describe_tflite(std::span<const std::byte> model) {
  const tflite::Model source = tflite::read_model(model);
  const bool frees_sizes = tflite::has_free_sizes(source, {});
  SourceDescription result{.format = "TFLite",
                           .producer = source.description,
                           .inputs = tflite::describe(source, source.inputs, frees_sizes),
                           .outputs = tflite::describe(source, source.outputs, frees_sizes)};
  for (const tflite::Operation& operation : source.operations) ++result.operators[operation.type];
  for (const auto& [type, count] : result.operators) {
    if (tflite::find_operator(type) == nullptr) result.unsupported.push_back(type);
  }
  std::set<const std::byte*> buffers;
  for (const tflite::Tensor& tensor : source.tensors) {
    if (buffers.insert(tensor.data.data()).second) result.weight_bytes += tensor.data.size();
  }
  return result;
}

}  // namespace ferrule
