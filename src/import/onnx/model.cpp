#include "import/onnx/model.hpp"

#include <ferrule_onnx.pb.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <climits>
#include <queue>
#include <set>
#include <unordered_map>

#include "import/onnx/census.hpp"
#include "runtime/formats/files.hpp"
#include "runtime/formats/mistakes.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace ferrule::onnx {
namespace {

template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

std::string read_name(const std::string& name) {
  if (!is_text(name)) fail("the file is damaged: it has a name that is not UTF-8 text");
  return name;
}

std::vector<std::string> read_names(const Repeated<std::string>& names) {
  std::vector<std::string> result;
  for (const std::string& name : names) result.push_back(read_name(name));
  return result;
}

std::string read_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : read_name(domain);
}

std::optional<int64_t> standard_opset(const Repeated<proto::OperatorSetIdProto>& imports) {
  std::optional<int64_t> version;
  for (const proto::OperatorSetIdProto& entry : imports) {
    // A node binds to the highest version of its domain that is imported.
    if (read_domain(entry.domain()).empty()) {
      version = std::max(version.value_or(entry.version()), entry.version());
    }
  }
  return version;
}

/// The type of the tensors in a value, however it holds them.
const proto::TypeProto::Tensor& tensor_in(const proto::TypeProto& type) {
  if (type.has_sequence_type()) return tensor_in(type.sequence_type().elem_type());
  if (type.has_optional_type()) return tensor_in(type.optional_type().elem_type());
  return type.tensor_type();
}

std::string kind_of(const proto::TypeProto& type) {
  if (type.has_sequence_type()) {
    const std::string item = kind_of(type.sequence_type().elem_type());
    return item == "tensor" ? "sequence" : "sequence of " + item;
  }
  if (type.has_optional_type()) {
    const std::string item = kind_of(type.optional_type().elem_type());
    return item == "tensor" ? "optional" : "optional " + item;
  }
  if (type.has_map_type()) return "map";
  if (type.has_sparse_tensor_type()) return "sparse tensor";
  return type.has_opaque_type() ? "opaque" : "tensor";
}

/// Reads declarations, and names their anonymous dimensions.
class DeclarationReader {
 public:
  explicit DeclarationReader(const proto::GraphProto& graph) {
    for (const auto* values : {&graph.input(), &graph.output()}) {
      for (const proto::ValueInfoProto& value : *values) {
        for (const auto& dimension : tensor_in(value.type()).shape().dim()) {
          taken_.insert(dimension.dim_param());
        }
      }
    }
  }

  Declaration read(const proto::ValueInfoProto& value) {
    const proto::TypeProto::Tensor& tensor = tensor_in(value.type());
    Declaration result{read_name(value.name()), kind_of(value.type()), tensor.elem_type()};
    if (!tensor.has_shape()) return result;

    std::vector<Dimension>& shape = result.shape.emplace();
    for (const auto& dimension : tensor.shape().dim()) {
      if (dimension.has_dim_value() && dimension.dim_value() >= 0) {
        shape.emplace_back(dimension.dim_value());
      } else if (is_anonymous(dimension.dim_param())) {
        shape.emplace_back(fresh(fmt::format("{}_dim{}", result.name, shape.size())));
      } else {
        shape.emplace_back(read_name(dimension.dim_param()));
      }
    }
    return result;
  }

 private:
  /// Exporters write these for any unknown extent, without meaning that all such are equal. A name
  /// that is a number would also pass for a fixed extent in messages.
  static bool is_anonymous(const std::string& name) {
    return name.find_first_not_of("?*-0123456789 ") == std::string::npos || name == "None";
  }

  std::string fresh(const std::string& stem) {
    std::string name = stem;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", stem, ++renamed_);
    return name;
  }

  std::set<std::string> taken_;
  size_t renamed_ = 0;
};

Initializers read_initializers(const proto::GraphProto& graph) {
  Initializers initializers;
  const auto add = [&](const std::string& name, StoredTensor tensor) {
    if (!initializers.emplace(read_name(name), tensor).second) {
      fail("the model has two initializers named '{}'", name);
    }
  };
  for (const auto& tensor : graph.initializer()) add(tensor.name(), &tensor);
  for (const auto& tensor : graph.sparse_initializer()) add(tensor.values().name(), &tensor);
  return initializers;
}

/// A node's inputs, and the names that its subgraphs capture.
std::vector<std::string_view> names_read_by(const NodeRecord& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const GraphRecord* graph : subgraphs_of(node)) {
    names.insert(names.end(), graph->captures.begin(), graph->captures.end());
  }
  return names;
}

using ValueInfo = std::unordered_map<std::string_view, const proto::ValueInfoProto*>;

ValueInfo index_of(std::initializer_list<const Repeated<proto::ValueInfoProto>*> lists) {
  ValueInfo index;
  for (const auto* list : lists) {
    for (const proto::ValueInfoProto& value : *list) {
      if (value.has_type()) index.emplace(value.name(), &value);
    }
  }
  return index;
}

std::vector<NodeRecord> read_nodes(const Repeated<proto::NodeProto>& nodes,
                                   const ValueInfo& value_info);

std::vector<NodeRecord> read_nodes(const proto::GraphProto& graph) {
  return read_nodes(graph.node(), index_of({&graph.value_info(), &graph.output()}));
}

GraphRecord read_graph(const proto::GraphProto& graph) {
  GraphRecord record{.initializers = read_initializers(graph), .nodes = read_nodes(graph)};
  for (const proto::ValueInfoProto& input : graph.input()) {
    // Before IR version 4, every initializer was listed as an input too.
    if (!record.initializers.contains(input.name()))
      record.inputs.push_back(read_name(input.name()));
  }
  for (const proto::ValueInfoProto& output : graph.output()) {
    record.outputs.push_back(read_name(output.name()));
    record.output_types.push_back(tensor_in(output.type()).elem_type());
  }

  std::set<std::string_view> names(record.outputs.begin(), record.outputs.end());
  for (const NodeRecord& node : record.nodes) {
    for (const std::string_view name : names_read_by(node)) names.insert(name);
  }
  for (const std::string& name : record.inputs) names.erase(name);
  for (const auto& [name, tensor] : record.initializers) names.erase(name);
  for (const NodeRecord& node : record.nodes) {
    for (const std::string& name : node.outputs) names.erase(name);
  }
  record.captures = std::vector<std::string>(names.begin(), names.end());

  std::set<std::string_view> indexed;
  for (const NodeRecord& node : record.nodes) {
    if (node.op.type == "SequenceAt" && !node.inputs.empty()) indexed.insert(node.inputs.front());
    for (const GraphRecord* inner : subgraphs_of(node))
      indexed.insert(inner->indexed.begin(), inner->indexed.end());
  }
  for (const std::string& name : record.captures) {
    if (indexed.contains(name)) record.indexed.push_back(name);
  }
  return record;
}

Attribute read_attribute(const proto::AttributeProto& attribute) {
  using Proto = proto::AttributeProto;
  if (!attribute.ref_attr_name().empty()) {
    return AttributeReference{read_name(attribute.ref_attr_name())};
  }
  switch (attribute.type()) {
    case Proto::INT: return attribute.i();
    case Proto::FLOAT: return attribute.f();
    case Proto::STRING:
      return is_text(attribute.s()) ? Attribute(attribute.s()) : BinaryString{attribute.s()};
    case Proto::INTS: return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
    case Proto::FLOATS:
      return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
    case Proto::TENSOR: return StoredTensor(&attribute.t());
    case Proto::SPARSE_TENSOR: return StoredTensor(&attribute.sparse_tensor());
    case Proto::STRINGS: return read_names(attribute.strings());
    case Proto::GRAPH: return read_graph(attribute.g());
    case Proto::TYPE_PROTO:
      return Declaration{"", kind_of(attribute.tp()), tensor_in(attribute.tp()).elem_type()};
    default: return {};
  }
}

Attributes read_attributes(const Repeated<proto::AttributeProto>& attributes,
                           const std::string& owner) {
  Attributes result;
  for (const proto::AttributeProto& attribute : attributes) {
    if (!result.emplace(read_name(attribute.name()), read_attribute(attribute)).second) {
      fail("'{}' has two attributes named '{}'", owner, attribute.name());
    }
  }
  return result;
}

/// Keeps the file's order wherever that is already topological.
std::vector<NodeRecord> sorted(std::vector<NodeRecord> nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs) {
      if (!output.empty()) producers.emplace(output, i);
    }
  }

  std::vector<std::vector<size_t>> users(nodes.size());
  std::vector<size_t> awaited(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view input : names_read_by(nodes[i])) {
      if (const auto producer = producers.find(input); producer != producers.end()) {
        users[producer->second].push_back(i);
        ++awaited[i];
      }
    }
    if (awaited[i] == 0) ready.push(i);
  }

  std::vector<NodeRecord> result;
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    result.push_back(std::move(nodes[next]));
    for (const size_t user : users[next]) {
      if (--awaited[user] == 0) ready.push(user);
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (awaited[i] > 0) fail("the graph has a cycle, which node '{}' depends on", nodes[i].name);
  }
  return result;
}

std::vector<NodeRecord> read_nodes(const Repeated<proto::NodeProto>& nodes,
                                   const ValueInfo& value_info) {
  std::vector<NodeRecord> result;
  for (const proto::NodeProto& node : nodes) {
    NodeRecord record{
        .name = read_name(node.name()),
        .op = {read_domain(node.domain()), read_name(node.op_type()), read_name(node.overload())},
        .inputs = read_names(node.input()),
        .outputs = read_names(node.output())};
    if (record.name.empty()) {
      record.name = record.op.type + ":" + (record.outputs.empty() ? "" : record.outputs.front());
    }
    record.attributes = read_attributes(node.attribute(), record.name);
    for (const std::string& output : record.outputs)
      record.value_info.push_back(value_info.contains(output) ? value_info.at(output) : nullptr);
    result.push_back(std::move(record));
  }
  return sorted(std::move(result));
}

bool parse_into(proto::ModelProto& model, std::span<const std::byte> bytes) {
  if (!check_census(bytes)) return false;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kMaxMessageDepth);
  return model.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

std::shared_ptr<const proto::ModelProto> parse(std::span<const std::byte> bytes) {
  if (bytes.empty()) fail("the file is empty");
  auto model = std::make_shared<proto::ModelProto>();
  const bool fits = bytes.size() <= INT_MAX;
  if (fits && parse_into(*model, bytes) && model->has_graph() && model->opset_import_size() > 0) {
    return model;
  }
  formats::refuse_foreign(text_of(bytes), "an ONNX or TFLite model");
  if (!fits) fail("the file is over ONNX's limit of 2 GiB; save its weights as external data");
  if (model->has_graph() && model->ir_version() > 0 && model->ir_version() < 3) {
    fail("the model has IR version {}, from before ONNX had opsets", model->ir_version());
  }
  fail("this is not an ONNX model, or it is damaged or cut short");
}

}  // namespace

std::string to_string(const OperatorName& name) {
  return (name.domain.empty() ? "" : name.domain + ".") + name.type +
         (name.overload.empty() ? "" : ":" + name.overload);
}

std::vector<const GraphRecord*> subgraphs_of(const NodeRecord& node) {
  std::vector<const GraphRecord*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* graph = std::get_if<GraphRecord>(&attribute)) graphs.push_back(graph);
  }
  return graphs;
}

std::optional<Declaration> declared_output(const NodeRecord& node, size_t position) {
  const proto::ValueInfoProto* value = node.value_info.at(position);
  if (value == nullptr) return std::nullopt;
  return DeclarationReader(proto::GraphProto::default_instance()).read(*value);
}

Model read_model(std::span<const std::byte> bytes) {
  Model model{.storage = parse(bytes)};
  const proto::ModelProto& file = *model.storage;
  const proto::GraphProto& graph = file.graph();

  for (const std::string& part : {file.producer_name(), file.producer_version()}) {
    if (!part.empty() && is_text(part))
      model.producer += (model.producer.empty() ? "" : " ") + part;
  }

  DeclarationReader declarations(graph);
  for (const auto& input : graph.input()) model.inputs.push_back(declarations.read(input));
  for (const auto& output : graph.output()) model.outputs.push_back(declarations.read(output));

  model.initializers = read_initializers(graph);
  model.body = {read_nodes(graph), standard_opset(file.opset_import())};
  const auto add_opsets = [&](const Repeated<proto::OperatorSetIdProto>& imports) {
    for (const auto& entry : imports) model.opsets.emplace(entry.domain(), entry.version());
  };
  add_opsets(file.opset_import());
  for (const proto::FunctionProto& function : file.functions()) {
    const OperatorName name{read_domain(function.domain()), read_name(function.name()),
                            read_name(function.overload())};
    const std::optional<int64_t> opset = standard_opset(function.opset_import());
    add_opsets(function.opset_import());
    Function record{read_names(function.input()),
                    read_names(function.output()),
                    read_attributes(function.attribute_proto(), name.type),
                    {read_nodes(function.node(), index_of({&function.value_info()})),
                     opset ? opset : model.body.opset}};
    if (!model.functions.emplace(name, std::move(record)).second) {
      fail("the model has two functions named '{}'", to_string(name));
    }
  }
  return model;
}

}  // namespace ferrule::onnx
