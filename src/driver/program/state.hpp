// A program as its builder records it: functions of statements, in which each run of tensor
// operations is a graph.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "ferrule/program.hpp"
#include "graph/graph.hpp"

namespace ferrule::program {

using ValueId = int;
struct Statement;

struct Block {
  std::vector<Statement> statements;
  ValueId result = 0;
};

/// Tensor operations with no other statement between them. A value becomes an output of the graph
/// when something outside it uses the value.
struct Segment {
  Graph graph;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::map<ValueId, NodeId> nodes;
};

// The kinds of statement.

struct Compute {
  size_t segment = 0;
};
struct Alias {};
struct Call {
  int function = 0;
};
struct CallClosure {};
struct MakeClosure {
  int function = 0;
};
struct Construct {
  int32_t tag = 0;
};
struct Field {
  int index = 0;
};
/// Between two of State::devices.
struct Copy {
  int64_t from = 0;
  int64_t to = 0;
};
/// Runs the block whose key is the operand's value, or its tag.
struct Switch {
  bool on_tag = false;
  std::vector<int64_t> keys;
  std::vector<Block> blocks;  ///< One more than the keys, if there is one for any other value.
};

struct Statement {
  std::variant<Compute, Alias, Call, CallClosure, MakeClosure, Construct, Field, Copy, Switch> kind;
  std::vector<ValueId> operands;
  ValueId result = -1;
};

struct State {
  /// What is known of a value.
  struct Slot {
    std::optional<TensorType> type;
    int64_t device = 0;
    int scope = 0;
    /// The segment that computes it, until that makes it an output.
    std::optional<size_t> inside;
    /// A constant is in each segment that uses it, so that its kernels can pack it.
    std::optional<Array> constant;
  };

  struct Definition {
    std::string name;
    std::vector<Parameter> parameters;
    std::optional<Type> result;
    std::vector<ValueId> arguments;
    std::optional<Block> body;
  };

  /// A block that is being written.
  struct Scope {
    int number = 0;
    int function = 0;
    Block block;
  };

  Value add_value(std::optional<TensorType> type);
  /// Fails unless the value can be used here.
  Slot& slot_of(Value value);
  /// The same, and has the value reach a register.
  ValueId use(Value value);

  /// The segment that a tensor operation would join now.
  Segment& open_segment();
  /// A value as a node of that segment, and back.
  ferrule::Value enter(Value value);
  Value leave(ferrule::Value node);

  /// With `is_foreign`, the names in the type are another function's.
  TensorType resolve(const Type& type, bool is_foreign = false);
  int64_t device_number(DLDevice device);

  Graph root;  ///< It has no nodes, and numbers the sizes of all the segments.
  std::vector<Definition> functions;
  std::deque<Segment> segments;
  std::deque<Slot> slots;
  std::vector<DLDevice> devices{{kDLCPU, 0}};
  std::vector<Scope> scopes;  ///< Of one function, from its body inwards.
  int scope_count = 0;
};

}  // namespace ferrule::program
