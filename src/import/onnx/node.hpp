// One node of a model, as the definition of its operator sees it.
//
// Every accessor checks what it returns and throws Error. The node also records which operands and
// attributes were asked for, and the importer refuses it if any was not: nothing that a model says
// is ignored by oversight.
#pragma once

#include <exception>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/builder.hpp"
#include "graph/known_values.hpp"
#include "graph/lists.hpp"
#include "graph/sizes.hpp"
#include "import/axes.hpp"
#include "import/extents.hpp"
#include "import/onnx/model.hpp"
#include "import/onnx/site.hpp"
#include "support/rejection.hpp"

namespace ferrule::onnx {

/// The attributes of a node, with references to those of its caller resolved.
using BoundAttributes = std::map<std::string_view, const Attribute*>;

class Node {
 public:
  /// Builds a subgraph on `arguments`: in a region, or with none in the node's own graph.
  using Expander = std::function<Values(const GraphRecord&, Region*, const Values& arguments)>;

  struct Context {
    Site& site;
    TensorReader& tensors;
    Expander expand;
    int64_t unrolled_steps = 0;  ///< See ImportOptions.
  };

  /// What `decide` throws. It is no error: the walk catches it, and comes back with an answer.
  struct Undecided : std::exception {
    explicit Undecided(Sym condition) : condition(std::move(condition)) {}
    Sym condition;
  };

  Node(Context context, const NodeRecord& record, int64_t opset,
       std::vector<std::optional<Value>> inputs, BoundAttributes attributes);

  Graph& graph() const { return context_.site.graph(); }
  KnownValues& known() const { return context_.site.known(); }
  int64_t opset() const { return opset_; }
  int64_t unrolled_steps() const { return context_.unrolled_steps; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(record_.outputs.size()); }
  bool wants_output(int position) const;

  // Operands.

  bool has_input(int position) const;
  /// A tensor whose rank is known.
  Value input(int position) const;
  /// At least one.
  std::vector<Value> inputs() const;
  Value float_input(int position) const;
  Value integer_input(int position) const;
  Value bool_input(int position) const;
  /// An operand of one element, with its axes removed.
  Value scalar_input(int position) const;
  Value sequence_input(int position) const;
  /// That operand in its packed form, if it was given one before a loop.
  std::optional<PackedSequence> packed_input(int position) const {
    return context_.site.packed(sequence_input(position));
  }
  /// A tensor, a sequence or an optional.
  Value any_input(int position) const;

  // Operands whose values shape the graph. `role` is the operand's name in ONNX's specification.

  std::optional<Array> constant_if_known(Value value) const;
  std::optional<std::vector<Sym>> sizes_if_known(Value value) const;
  std::vector<int64_t> known_integers(int position, std::string_view role) const;
  /// Integers that may depend on the model's free sizes, or be read from data when it runs. If
  /// there must be `count` of them, the operand's own length may be free.
  std::vector<Sym> known_sizes(int position, std::string_view role,
                               std::optional<size_t> count = {}) const;
  /// The same for an operand of one element.
  Sym known_size(int position, std::string_view role) const;
  /// Like `known_sizes`, and checked to be the extents of a tensor.
  Shape known_shape(int position, std::string_view role, std::optional<size_t> count = {}) const;

  /// Whether a formula of 0 or 1 is 1, for a node whose results' ranks depend on it. If only the
  /// run will know, this node and all that follow are built once for each answer.
  bool decide(const Sym& condition) const;
  /// The same for a node that can do without an answer, and so gets none where the nodes that
  /// follow have several copies already.
  std::optional<bool> decide_if_cheap(const Sym& condition) const;

  // Attributes. Those with no fallback are required.

  bool has(std::string_view name) const { return attributes_.contains(name); }
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float real(std::string_view name) const;
  float real(std::string_view name, float fallback) const;
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> fallback) const;
  std::vector<float> reals(std::string_view name) const;
  std::vector<std::string> strings(std::string_view name) const;
  Array tensor(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  const Declaration& declared_type(std::string_view name) const;
  const GraphRecord& subgraph(std::string_view name) const;
  /// One of `options`, of which the first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> options) const;

  /// A list that is the attribute `name` before `opset`, and an optional operand from then on.
  std::optional<std::vector<int64_t>> moved_integers(std::string_view name, int64_t opset,
                                                     int position) const;

  /// The outputs of a subgraph, built in `region`, or with none in the node's own graph. A bool
  /// among them that is known is a Constant.
  Values expand(const GraphRecord& subgraph, Region* region, const Values& arguments) const {
    return context_.expand(subgraph, region, arguments);
  }

  /// Accepts attributes that cannot affect the result.
  void ignore(std::initializer_list<std::string_view> names) const;

  /// Fails if the operator's definition left an operand or an attribute unread.
  void check_all_read() const;

 private:
  template <class T>
  const T& attribute(std::string_view name, std::string_view kind) const;
  Value input_of_kind(int position, bool (*test)(DType), std::string_view kind) const;
  [[noreturn]] void fail_unknown(int position, std::string_view role) const;

  Context context_;
  const NodeRecord& record_;
  int64_t opset_;
  std::vector<std::optional<Value>> inputs_;
  BoundAttributes attributes_;
  mutable std::vector<bool> inputs_read_;
  mutable std::set<std::string_view> attributes_read_;
};

void require_rank(Value x, int rank, std::string_view role);
void require_rank_at_least(Value x, int rank, std::string_view role);
void require_length(size_t length, size_t expected, std::string_view role);
/// A vector, with the static length that it must have.
Value with_length(Value vector, size_t length, std::string_view role);
/// Broadcasting that may stretch `x` but not `shape`.
void require_broadcastable(Value x, const Shape& shape, std::string_view role);
/// Checks that `vector` has an element for each index of axis 1 of `x`, and lines it up with that.
Value per_channel(Value vector, Value x, std::string_view role);

}  // namespace ferrule::onnx
