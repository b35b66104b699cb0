// Operators that run a subgraph many times. If is in walk.cpp, since it can change what follows it.
#include "graph/control.hpp"

#include <algorithm>

#include "graph/lists.hpp"
#include "graph/print.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// What a body gives: `leading` values of its own, one for each that is carried, and any to stack.
Next split_outputs(const Values& outputs, size_t leading, size_t carried) {
  if (outputs.size() < leading + carried)
    reject("its body has {} outputs, but must have at least {}", outputs.size(), leading + carried);
  const std::span values = std::span(outputs).subspan(leading);
  const auto emitted = values.begin() + static_cast<ptrdiff_t>(carried);
  return {{values.begin(), emitted}, {emitted, values.end()}};
}

/// There is none if it is left out, or is too large to reach, which is how exporters write `while`.
std::optional<Sym> trip_count(const Node& node) {
  if (!node.has_input(0)) return std::nullopt;
  const Sym count = node.known_size(0, "trip count");
  if (count.lowest() >= kMaxElements) return std::nullopt;
  return name_size(node.graph(), "turns", max(count, 0));
}

/// The condition of the next turn, unless it is always true.
std::optional<Value> next_condition(Value x) {
  if (!x.type().is_tensor() || x.dtype() != DType::Bool)
    reject("the first output of its body must be a bool, not {}", to_string(x.type()));
  const auto* known = x.node().as<Constant>();
  const Value condition = reshape(x, {});
  if (known != nullptr && element(known->value, 0).as_integer() != 0) return std::nullopt;
  return condition;
}

class LoopImporter {
 public:
  explicit LoopImporter(const Node& node)
      : node_(node), graph_(node.graph()), body_(node.subgraph("body")), limit_(trip_count(node)) {
    for (int i = 2; i < node.input_count(); ++i) initial_.push_back(node.any_input(i));
    if (!node.has_input(1)) return;
    condition_shape_ = Shape(node.bool_input(1).rank(), 1);
    condition_ = node.scalar_input(1);
    if (const std::optional<Array> known = node.constant_if_known(*condition_)) {
      condition_.reset();
      if (element(*known, 0).as_integer() == 0) limit_ = 0;
    }
  }

  Values run() const {
    try {
      return turns(0, limit_, condition_, initial_);
    } catch (const RankChange&) {
      // A sum may start as a scalar, or a result as a placeholder.
      return node_.decide(makes_a_turn()) ? with_first_turn_apart() : turns(0, 0, {}, initial_);
    }
  }

 private:
  Next turn(Region* region, const Sym& number, const Values& carried) const {
    // A turn runs only if its condition is true.
    Graph& graph = region != nullptr ? region->graph() : graph_;
    const Values leading{size_scalar(graph, number),
                         generate(graph, condition_shape_, Scalar::integer(DType::Bool, 1))};
    const Values outputs = node_.expand(body_, region, joined(leading, carried));
    Next next = split_outputs(outputs, 1, carried.size());
    next.proceed = next_condition(outputs.front());
    return next;
  }

  /// The node's outputs, from the turns that are numbered from `first`.
  Values turns(int first, const std::optional<Sym>& limit, std::optional<Value> condition,
               Values initial) const {
    // A body that never runs need not suit the values, such as an empty sequence that it would
    // read.
    if (limit == 0 && node_.output_count() <= std::ssize(initial)) return initial;
    std::vector<bool> stays_optional(initial.size());
    LoopResults results = loop(graph_, limit, condition, initial, [&](Turn& body) {
      Next next = turn(&body, body.number + first, body.carried);
      for (size_t i = 0; i < initial.size(); ++i)
        stays_optional[i] = is_optional(next.carried[i].type());
      return next;
    });
    // A value that starts as an optional ends as whatever the body makes of it.
    for (size_t i = 0; i < initial.size(); ++i) {
      Value& x = results.carried[i];
      if (is_optional(x.type()) && !stays_optional[i]) x = item_of(x);
    }
    return joined(results.carried, results.stacked);
  }

  Sym makes_a_turn() const {
    const Sym is_true =
        condition_ ? node_.known().integers(node_.input(1), "condition").front() : 1;
    return is_positive(is_true) * is_positive(limit_.value_or(1));
  }

  Values with_first_turn_apart() const {
    const Next first = turn(nullptr, 0, initial_);
    std::optional<Sym> limit;
    if (limit_) limit = name_size(graph_, "turns", max(*limit_ - 1, 0));
    Values results = turns(1, limit, first.proceed, first.carried);
    for (size_t i = initial_.size(); i < results.size(); ++i) {
      const Value item = first.emitted.at(i - initial_.size());
      const Shape shape = joined({results[i].extent(0)}, item.shape());
      const std::string complaint =
          "the tensors that it stacks must have the same shape in every turn";
      if (results[i].rank() != shape.size()) throw Error(complaint);
      for (int axis = 1; axis < shape.size(); ++axis)
        require(graph_, {-min(shape[0], distance(shape[axis], results[i].extent(axis)))},
                complaint);
      const Value rest = is_empty(results[i].shape()) ? zeros(graph_, item.dtype(), shape)
                                                      : view(results[i], shape, axes_of(shape));
      results[i] = concat({reshape(item, with_extent(shape, 0, 1)), rest}, 0);
    }
    return results;
  }

  const Node& node_;
  Graph& graph_;
  const GraphRecord& body_;
  std::optional<Sym> limit_;
  std::optional<Value> condition_;  // Unless it is known.
  Shape condition_shape_;
  Values initial_;
};

Outputs loop_of(const Node& node) { return LoopImporter(node).run(); }

/// How each scanned tensor is laid out: the attributes `<kind>_axes` and `<kind>_directions`.
class ScanOrder {
 public:
  ScanOrder(const Node& node, const std::string& kind, size_t count)
      : axes_(node.integers(kind + "_axes", Extents(count))),
        directions_(node.integers(kind + "_directions", Extents(count))) {
    require_length(axes_.size(), count, kind + "_axes");
    require_length(directions_.size(), count, kind + "_directions");
    if (std::ranges::any_of(directions_, [](int64_t value) { return value != 0 && value != 1; }))
      reject("each of '{}_directions' must be 0 or 1", kind);
  }

  /// Tensor number `i`, with the turns along its first axis.
  Value by_turn(size_t i, Value x) const { return directed(i, transpose(x, order(i, x))); }
  /// The inverse.
  Value restore(size_t i, Value x) const {
    return transpose(directed(i, x), inverse_order(order(i, x)));
  }

 private:
  std::vector<int> order(size_t i, Value x) const {
    std::vector<int> order = identity_order(x.rank());
    const auto axis = order.begin() + resolve_axis(axes_[i], x.rank());
    std::rotate(order.begin(), axis, axis + 1);
    return order;
  }

  Value directed(size_t i, Value x) const { return directions_[i] == 0 ? x : flip(x, 0); }

  Extents axes_;
  Extents directions_;
};

/// How many of the operands are states.
size_t count_states(const Node& node, size_t operands) {
  const int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > operands)
    reject("'num_scan_inputs' is {}, but it has {} inputs", scanned, operands);
  return operands - scanned;
}

/// In opset 8 every operand has a batch axis, and the steps come next. One loop takes the sequences
/// in turn, and emits the states, of which each sequence's last is then picked.
Values batched_scan(const Node& node) {
  if (node.has_input(0)) reject("sequence_lens is not supported; Scan lost it in opset 9");
  Values inputs{node.input(1)};
  for (int i = 2; i < node.input_count(); ++i) inputs.push_back(node.input(i));
  const size_t states = count_states(node, inputs.size());
  require_rank_at_least(inputs.back(), 2, "scanned input");
  const Shape leading{inputs.back().extent(0), inputs.back().extent(1)};
  const Sym steps = max(leading[1], 1);
  const Extents directions = node.integers("directions", Extents(inputs.size() - states));
  require_length(directions.size(), inputs.size() - states, "directions");
  Values blanks;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value& x = inputs[i];
    require_rank_at_least(x, i < states ? 1 : 2, "input");
    Shape shape = x.shape();
    std::copy_n(leading.begin(), i < states ? 1 : 2, shape.begin());
    x = shaped_as(x, shape, "input");
    if (i < states) {
      shape.erase(shape.begin());
      blanks.push_back(zeros(node.graph(), x.dtype(), shape));
    } else if (directions[i - states] != 0) {
      x = flip(x, 1);
    }
  }

  Values results = repeat(node.graph(), product(leading), blanks, [&](Turn& turn) {
                     const Sym step = turn.number % steps;
                     Values arguments;
                     for (size_t i = 0; i < inputs.size(); ++i) {
                       const Value x = row(turn.capture(inputs[i]), 0, turn.number / steps);
                       arguments.push_back(
                           i < states ? where(is_below(turn.graph(), 0, step), turn.carried[i], x)
                                      : row(x, 0, step));
                     }
                     const Values outputs = node.expand(node.subgraph("body"), &turn, arguments);
                     return Next{split_outputs(outputs, 0, states).carried, outputs};
                   }).stacked;
  for (size_t i = 0; i < results.size(); ++i) {
    Value& y = results[i];
    y = reshape(y, joined(leading, {y.shape().begin() + 1, y.shape().end()}));
    if (i < states)
      y = row(concat({reshape(inputs[i], with_extent(y.shape(), 1, 1)), y}, 1), 1, leading[1]);
  }
  return results;
}

Outputs scan_of(const Node& node) {
  if (node.opset() < 9) return batched_scan(node);
  const GraphRecord& body = node.subgraph("body");
  const Values inputs = node.inputs();
  const auto first_scanned =
      inputs.begin() + static_cast<ptrdiff_t>(count_states(node, inputs.size()));
  const Values initial(inputs.begin(), first_scanned);
  Values scanned(first_scanned, inputs.end());
  const ScanOrder input_order(node, "scan_input", scanned.size());
  for (size_t i = 0; i < scanned.size(); ++i) {
    const Value x = scanned[i] = input_order.by_turn(i, scanned[i]);
    const Sym length = scanned.front().extent(0);
    scanned[i] = conform(x, with_extent(x.shape(), 0, length),
                         fmt::format("it scans inputs of lengths {} and {}", length, x.extent(0)));
  }

  LoopResults results = repeat(node.graph(), scanned.front().extent(0), initial, [&](Turn& turn) {
    Values arguments = turn.carried;
    for (const Value x : scanned) arguments.push_back(row(turn.capture(x), 0, turn.number));
    return split_outputs(node.expand(body, &turn, arguments), 0, initial.size());
  });
  const ScanOrder output_order(node, "scan_output", results.stacked.size());
  for (size_t i = 0; i < results.stacked.size(); ++i)
    results.carried.push_back(output_order.restore(i, results.stacked[i]));
  return results.carried;
}

}  // namespace

Family control_operators() { return {{"If", nullptr}, {"Loop", loop_of}, {"Scan", scan_of}}; }

}  // namespace ferrule::onnx
