// The graph IR: values defined by a handful of primitives.
//
// Nodes are immutable and in topological order; a pass builds a new graph. Use builder.hpp to make
// nodes.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "graph/primitives.hpp"

namespace ferrule {

using NodeId = int;

struct Node {
  Primitive primitive;
  std::vector<NodeId> operands;
  TensorType type;
  std::vector<std::string> sources;  ///< The nodes of the source model that this one came from.

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&primitive);
  }
  template <class Kind>
  bool is() const {
    return std::holds_alternative<Kind>(primitive);
  }
};

struct SizeFacts;

/// A handle to a node. It is valid until its graph is moved or destroyed.
class Value {
 public:
  Value() = default;
  Value(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  Graph& graph() const { return *graph_; }
  NodeId id() const { return id_; }
  const Node& node() const;
  Value operand(int position) const { return {*graph_, node().operands.at(position)}; }

  const TensorType& type() const { return node().type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  const Sym& extent(int axis) const { return shape().at(axis); }

  bool operator==(const Value&) const = default;

 private:
  Graph* graph_ = nullptr;
  NodeId id_ = -1;
};

class Graph {
 public:
  struct Output {
    std::string name;
    NodeId node = 0;
  };

  Graph();
  /// An empty graph that will be a region of this one, and knows what this one does of its sizes.
  Graph nested() const;

  /// Appends a node. It throws Error if the shape is past the limits in array.hpp.
  Value add(Primitive primitive, const std::vector<Value>& operands, TensorType type);
  Value add_input(std::string name, TensorType type);
  void add_output(std::string name, Value value);

  /// Sets the source nodes that nodes added from now on will remember.
  void set_sources(std::vector<std::string> sources) { sources_ = std::move(sources); }

  const std::vector<std::string>& sources() const { return sources_; }
  /// For sizes.hpp.
  SizeFacts& size_facts() const { return *size_facts_; }

  int size() const { return static_cast<int>(nodes_.size()); }
  /// References to nodes stay valid as the graph grows.
  const Node& operator[](NodeId id) const { return nodes_.at(id); }
  const std::vector<NodeId>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  std::deque<Node> nodes_;
  std::vector<NodeId> inputs_;
  std::vector<Output> outputs_;
  std::vector<std::string> sources_;
  std::shared_ptr<SizeFacts> size_facts_;
};

inline const Node& Value::node() const { return (*graph_)[id_]; }

/// Whether the virtual machine carries the node out itself, with no kernel.
bool is_control(const Node& node);
/// Whether the node is a Scan, a Scatter or a Sort.
bool is_sequential(const Node& node);
/// Whether the node is an Extern or a Yield.
bool is_external(const Node& node);
/// Whether the node is a Map with no operands.
bool is_generator(const Node& node);
/// Whether the node may define a size or stop the run.
bool has_effect(const Node& node);

/// The literal that every element equals, or null if that is not evident.
const Scalar* literal_of(const Node& node);
/// The extents of all the node's indices: its shape, and then those that it reduces over.
Shape domain_of(const Node& node);

/// The regions of an If or a Loop.
std::vector<Subgraph> regions_of(const Node& node);
/// How many of its regions' inputs change from turn to turn. The others are captured.
size_t carried_by(const Node& node);
/// The same If or Loop over other regions.
Primitive with_regions(const Node& node, std::vector<Graph> regions);

/// Adds an Extern, and returns its Yields.
std::vector<Value> add_extern(Graph& graph, Extern call, const std::vector<Value>& operands,
                              const std::vector<TensorType>& outputs);

/// Substitutes in every symbolic integer of a node, but not in its regions.
Node substitute(Node node, const Substitution& replacement);

/// For each node, whether an output depends on it, or it may define a size or stop the run.
std::vector<bool> live_nodes(const Graph& graph);

/// For each node, the live nodes that read it, each listed once.
std::vector<std::vector<NodeId>> users_of(const Graph& graph);

/// Whether a node is a view that keeps every element in its row-major position.
bool is_reshape(const Graph& graph, NodeId id);

/// Such as "node '/layer1/conv1'", for messages.
std::string describe_sources(const std::vector<std::string>& sources);

}  // namespace ferrule
