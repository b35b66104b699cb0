// Where a dynamic model does its shape arithmetic.
//
// An epoch begins wherever sizes become known: at the inputs, and after a node whose sizes come
// from data. One small kernel then checks all that the following nodes require of their sizes, and
// computes every shape and byte count that depends on nothing later. So most models have one such
// kernel, and a loop repeats only the arithmetic that changes from turn to turn.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "emit/scheduled_graph.hpp"
#include "loops/ir.hpp"

namespace ferrule::bytecode {

/// An int64 vector that an epoch computes.
struct Quantity {
  Shape shape;
  /// Zero for the extents themselves. Otherwise, the bytes of a tensor with elements of this size.
  int element_bytes = 0;

  static Quantity bytes_of(const TensorType& type) {
    return {{product(type.shape)}, size_of(type.dtype)};
  }
  int64_t length() const { return std::ssize(shape); }
  bool operator<(const Quantity& other) const;
};

struct Epoch {
  /// An int64 tensor that the kernel reads: the shape of a node's value, or the operand of a
  /// ReadSizes. Its elements define the sizes that they stand for, or else must equal them.
  struct Source {
    NodeId node = 0;
    Shape shape;
    std::vector<Sym> elements;
    std::string complaint;
  };

  /// Stops the run unless a count, worked out without overflow, is at most kMaxElements.
  struct Limit {
    Sym count;
    std::string complaint;
  };

  /// Arguments of the function whose types no other kernel may check, since they are reshaped.
  std::vector<std::pair<NodeId, TensorType>> checked;
  std::vector<Source> sources;
  /// The sizes that come from earlier epochs, each as a Quantity of its own.
  std::vector<Sym> imports;
  std::vector<std::variant<NameSize, Require, Limit>> rules;
  std::vector<Quantity> outputs;
  std::vector<std::string> source_nodes;  ///< Of the source model, for profiles.
  /// Whether it would only define sizes that nothing uses.
  bool is_idle = true;
};

/// The epochs of a graph and its regions.
struct Epochs {
  /// A graph, and the number of its steps that come first.
  using Place = std::pair<const ScheduledGraph*, size_t>;

  std::deque<Epoch> all;
  std::map<Place, const Epoch*> at;
  /// For each node of a graph that is a source.
  std::map<std::pair<const ScheduledGraph*, NodeId>, const Epoch*> reader_of;
};

Epochs find_epochs(const ScheduledGraph& graph);

/// Takes the sources, the imports and the checked arguments, and then the outputs.
loops::Function write_kernel(const Epoch& epoch);

}  // namespace ferrule::bytecode
