// An ONNX file as plain records. No operator sees protobuf.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ferrule::onnx {

namespace proto {
class ModelProto;
class SparseTensorProto;
class TensorProto;
class ValueInfoProto;
}  // namespace proto

/// A tensor that is decoded only if something reads it. See tensors.hpp.
using StoredTensor = std::variant<const proto::TensorProto*, const proto::SparseTensorProto*>;

struct NodeRecord;

/// In a function's body, stands for an attribute of the call.
struct AttributeReference {
  std::string name;
};

/// A fixed extent, or the name of a free one.
using Dimension = std::variant<int64_t, std::string>;

/// What a model says of one of its inputs or outputs. A container's is about the tensors in it.
struct Declaration {
  std::string name;
  std::string kind = "tensor";  ///< Or "sequence", "optional sequence", "map" and so on.
  int64_t element_type = 0;
  std::optional<std::vector<Dimension>> shape;  ///< Anonymous dimensions get names of their own.
};

using Initializers = std::map<std::string, StoredTensor>;

/// A graph that is an attribute: a branch, or the body of a loop.
struct GraphRecord {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<int64_t> output_types;  ///< Of the elements, or 0 where none is declared.
  Initializers initializers;
  std::vector<NodeRecord> nodes;      ///< In topological order.
  std::vector<std::string> captures;  ///< The names that it takes from the graphs around it.
  std::vector<std::string>
      indexed;  ///< Those of them that are sequences, and are read by position.
};

/// A string attribute that is not text. Only custom operators take one.
struct BinaryString {
  std::string bytes;
};

/// The kinds of attribute that no supported operator takes are all `std::monostate`.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, StoredTensor,
                               GraphRecord, Declaration, AttributeReference, BinaryString>;
using Attributes = std::map<std::string, Attribute>;

/// Names an operator or a function. The standard domain is the empty one.
struct OperatorName {
  std::string domain;
  std::string type;
  std::string overload;
  auto operator<=>(const OperatorName&) const = default;
};

/// Such as "Conv" or "com.microsoft.FusedConv".
std::string to_string(const OperatorName& name);

struct NodeRecord {
  std::string name;  ///< Made from the operator and the first output where the file has none.
  OperatorName op;
  std::vector<std::string> inputs;  ///< An empty name is an operand that is left out.
  std::vector<std::string> outputs;
  Attributes attributes;
  std::vector<const proto::ValueInfoProto*> value_info;  ///< For each output. It may be null.
};

/// What the model says of an output of a node, if anything.
std::optional<Declaration> declared_output(const NodeRecord& node, size_t position);

std::vector<const GraphRecord*> subgraphs_of(const NodeRecord& node);

/// The nodes of the main graph or of a function, in topological order.
struct Body {
  std::vector<NodeRecord> nodes;
  std::optional<int64_t> opset;  ///< The version of the standard domain.
};

struct Function {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes defaults;
  Body body;
};

struct Model {
  std::string producer;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  Initializers initializers;
  Body body;
  std::map<std::string, int64_t> opsets;  ///< By domain, from the model or else from its functions.
  std::map<OperatorName, Function> functions;
  std::shared_ptr<const proto::ModelProto> storage;  ///< What the stored tensors point into.
};

Model read_model(std::span<const std::byte> bytes);

}  // namespace ferrule::onnx
