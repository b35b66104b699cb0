// Recurrent layers. All that the input adds to the gates is one product before the loop, so a turn
// only multiplies the hidden state. Each direction is a loop of its own, which keeps one matrix of
// weights in the cache.

#include "graph/control.hpp"
#include "import/onnx/activation.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// One step of one direction, in the graph where it is built.
struct Step {
  Value input;    ///< [batch, gates * hidden]: the input's product, with the biases.
  Value weights;  ///< [hidden, gates * hidden]
  Values state;   ///< [batch, hidden] each, the hidden state first.
  /// An LSTM's peepholes, or a GRU's bias that is inside its reset gate.
  std::optional<Value> extra;
  std::span<const Activation> activations;
  std::optional<float> clip;

  /// The parts of the last axis that belong to `count` gates from `first`.
  Value gate(Value x, int first, int count = 1) const {
    const Sym& hidden = weights.extent(0);
    return slice(x, x.rank() - 1, hidden * first, hidden * count);
  }
  Value activate(int function, Value x) const {
    return activations[function](clip ? clamp(x, -*clip, *clip) : x);
  }
};

/// What sets a kind of layer apart.
struct Cell {
  int gates = 1;
  int states = 1;
  std::vector<std::string> activations;  ///< The defaults, for one direction.
  std::function<Values(const Step&)> advance;
  bool has_peepholes = false;
  bool keeps_last_bias = false;  ///< The last gate's recurrent bias cannot join the input's.
};

class Layer {
 public:
  Layer(const Node& node, Cell cell)
      : node_(node),
        graph_(node.graph()),
        cell_(std::move(cell)),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        is_batch_first_(node.flag("layout")) {
    require_rank(node.float_input(0), 3, "X");
    require_rank(node.input(2), 3, "R");
    x_ = relaid(node.input(0));
    hidden_ = node.has("hidden_size") ? Sym(node.integer("hidden_size")) : node.input(2).extent(2);
    if (hidden_.highest() < 0) reject("'hidden_size' must not be negative");
    if (node.opset() < 7) node.ignore({"output_sequence"});  // It only says whether Y is wanted.
    if (node.has("clip")) clip_ = node.real("clip");
    if (clip_ && !(*clip_ > 0)) reject("'clip' must be positive, not {}", *clip_);
    if (node.has_input(4)) lengths_ = read_lengths();
    read_activations();
  }

  /// Y, and then the last value of each state.
  Values build() const {
    std::vector<Values> parts(1 + cell_.states);
    for (int direction = 0; direction < directions_; ++direction) {
      const Values results = run(direction);
      for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
    }
    // The directions lie side by side in memory, which is how the next layer reads them.
    for (Value& part : parts[0]) part = reshape(part, {length(), batch(), 1, hidden_});
    Values outputs{transpose(concat(parts[0], 2),
                             is_batch_first_ ? std::vector{1, 0, 2, 3} : std::vector{0, 2, 1, 3})};
    for (Values& state : std::span(parts).subspan(1)) {
      for (Value& part : state) part = reshape(part, {1, batch(), hidden_});
      outputs.push_back(relaid(concat(state, 0)));
    }
    return outputs;
  }

 private:
  /// What every step of a direction reads.
  struct Operands {
    Value inputs;
    Value weights;
    std::optional<Value> extra;
    int direction = 0;
  };

  const Sym& length() const { return x_.extent(0); }
  const Sym& batch() const { return x_.extent(1); }
  bool is_reversed(int direction) const { return direction == 1 || direction_ == "reverse"; }
  /// Converts either way between the node's layout and the one with the batch second.
  Value relaid(Value x) const { return is_batch_first_ ? transpose(x, {1, 0, 2}) : x; }
  Value zeros(Shape shape) const { return ferrule::zeros(graph_, x_.dtype(), std::move(shape)); }

  Value shaped(Value x, const Shape& shape, std::string_view role) const {
    return conform(x, shape,
                   fmt::format("its {} has the shape {}, but must have {}", role,
                               to_string(x.shape()), to_string(shape)));
  }

  /// A direction's part of an operand.
  Value parameter(int position, std::string_view role, int direction, const Shape& shape) const {
    return row(shaped(node_.input(position), joined({directions_}, shape), role), 0, direction);
  }

  Value initial_state(int state, int direction) const {
    if (!node_.has_input(5 + state)) return zeros({batch(), hidden_});
    const Shape shape = is_batch_first_ ? Shape{batch(), directions_, hidden_}
                                        : Shape{directions_, batch(), hidden_};
    const Value x = shaped(node_.input(5 + state), shape, state == 0 ? "initial_h" : "initial_c");
    if (x.dtype() != x_.dtype())
      reject("its initial state is {}, but X is {}", x.dtype(), x_.dtype());
    return row(relaid(x), 0, direction);
  }

  /// As an int64 column.
  Value read_lengths() const {
    const Value lengths =
        cast(shaped(node_.integer_input(4), {batch()}, "sequence_lens"), DType::I64);
    const std::string complaint =
        fmt::format("each of its sequence_lens must be from 0 to the length {}", length());
    if (const auto known = node_.sizes_if_known(lengths)) {
      for (const Sym& value : *known) require(graph_, {value, length() - value}, complaint);
    } else {
      const Value longest = sizes(graph_, {length()});
      require_all(equal(clamp(lengths, 0, longest), lengths), complaint);
    }
    return along_axis(lengths, 0, 2);
  }

  void read_activations() {
    const std::vector<std::string> defaults = joined(cell_.activations, cell_.activations);
    const std::vector<std::string> names =
        node_.has("activations") ? node_.strings("activations") : defaults;
    // RNN's default names two, whatever the direction.
    if (names.size() != defaults.size())
      require_length(names.size(), cell_.activations.size() * directions_, "activations");
    const auto listed = [&](std::string_view name) {
      return node_.has(name) ? node_.reals(name) : std::vector<float>();
    };
    ActivationReader reader(listed("activation_alpha"), listed("activation_beta"));
    for (const std::string& name : names) activations_.push_back(reader.read(name));
  }

  Operands prepare(int direction) const {
    const Sym width = hidden_ * cell_.gates;
    const Value w = parameter(1, "W", direction, {width, x_.extent(2)});
    const Value r = parameter(2, "R", direction, {width, hidden_});
    Operands operands{matmul(x_, transpose(w, {1, 0})), transpose(r, {1, 0}), {}, direction};
    if (node_.has_input(3)) {
      const Value biases = parameter(3, "B", direction, {width * 2});
      Value recurrent = slice(biases, 0, width, width);
      if (cell_.keeps_last_bias) {
        operands.extra = slice(recurrent, 0, width - hidden_, hidden_);
        recurrent = concat({slice(recurrent, 0, 0, width - hidden_), zeros({hidden_})}, 0);
      }
      operands.inputs = operands.inputs + (slice(biases, 0, 0, width) + recurrent);
    }
    if (cell_.has_peepholes && node_.has_input(7))
      operands.extra = parameter(7, "P", direction, {hidden_ * 3});
    return operands;
  }

  /// The state after the step at `time`. A sequence that is shorter than that keeps its own.
  Values advance(const Operands& operands, const Sym& time, const Values& state,
                 const std::function<Value(Value)>& bring) const {
    const size_t functions = cell_.activations.size();
    Values next = cell_.advance(
        {row(bring(operands.inputs), 0, time), bring(operands.weights), state,
         operands.extra ? std::optional(bring(*operands.extra)) : std::nullopt,
         std::span(activations_).subspan(functions * operands.direction, functions), clip_});
    for (size_t i = 0; lengths_ && i < next.size(); ++i) {
      const Value now = size_scalar(next[i].graph(), time);
      next[i] = where(less(now, bring(*lengths_)), next[i], state[i]);
    }
    return next;
  }

  /// The hidden state at every time, and then the last value of each state.
  Values unrolled(const Operands& operands, Values state) const {
    const int64_t steps = length().value();
    Values history(steps);
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t time = is_reversed(operands.direction) ? steps - 1 - step : step;
      state = advance(operands, time, state, std::identity());
      history[time] = reshape(state[0], {1, batch(), hidden_});
    }
    return joined({steps == 0 ? zeros({0, batch(), hidden_}) : concat(history, 0)}, state);
  }

  /// The same. The hidden state is not carried apart from its history, which has one more row for
  /// the initial one: each turn reads a row and writes its neighbour.
  Values looped(const Operands& operands, Values state) const {
    const bool backwards = is_reversed(operands.direction);
    const auto row_after = [&](const Sym& steps) { return backwards ? length() - steps : steps; };
    const Value history = allocate(graph_, x_.dtype(), {length() + 1, batch(), hidden_});
    state[0] = overwrite(history, state[0], {row_after(0)});
    state = repeat(graph_, length(), state, [&](Turn& turn) -> Next {
              Values now = turn.carried;
              now[0] = row(now[0], 0, row_after(turn.number));
              const Sym time = backwards ? length() - 1 - turn.number : turn.number;
              Values next = advance(operands, time, now, [&](Value x) { return turn.capture(x); });
              next[0] = overwrite(turn.carried[0], next[0], {row_after(turn.number + 1)});
              return {next};
            }).carried;
    const Value filled = std::exchange(state[0], row(state[0], 0, row_after(length())));
    return joined({slice(filled, 0, backwards ? 0 : 1, length())}, state);
  }

  Values run(int direction) const {
    const Operands operands = prepare(direction);
    Values state;
    for (int i = 0; i < cell_.states; ++i) state.push_back(initial_state(i, direction));
    const bool is_short = length().is_constant() && length().value() <= node_.unrolled_steps();
    Values results = is_short ? unrolled(operands, state) : looped(operands, state);
    if (!lengths_) return results;
    results[0] = where(less(iota(graph_, {length(), 1, 1}, 0), *lengths_), results[0], 0);
    for (Value& last : std::span(results).subspan(1)) last = where(less(0, *lengths_), last, 0);
    return results;
  }

  const Node& node_;
  Graph& graph_;
  Cell cell_;
  std::string_view direction_;
  int directions_;
  bool is_batch_first_;
  Value x_;  // [length, batch, features]
  Sym hidden_;
  std::optional<float> clip_;
  std::optional<Value> lengths_;
  std::vector<Activation> activations_;
};

Outputs rnn(const Node& node) {
  const auto advance = [](const Step& step) {
    return Values{step.activate(0, matmul(step.state[0], step.weights) + step.input)};
  };
  return Layer(node, {.activations = {"Tanh"}, .advance = advance}).build();
}

Outputs gru(const Node& node) {
  const bool resets_last = node.flag("linear_before_reset");
  const auto advance = [=](const Step& step) {
    const Value hidden = step.state[0];
    const Value products = matmul(hidden, step.gate(step.weights, 0, resets_last ? 3 : 2));
    const Value update = step.activate(0, step.gate(products, 0) + step.gate(step.input, 0));
    const Value reset = step.activate(0, step.gate(products, 1) + step.gate(step.input, 1));
    Value memory =
        resets_last ? step.gate(products, 2) : matmul(reset * hidden, step.gate(step.weights, 2));
    if (step.extra) memory = memory + *step.extra;
    if (resets_last) memory = memory * reset;
    const Value candidate = step.activate(1, memory + step.gate(step.input, 2));
    return Values{(1 - update) * candidate + update * hidden};
  };
  return Layer(node, {.gates = 3,
                      .activations = {"Sigmoid", "Tanh"},
                      .advance = advance,
                      .keeps_last_bias = resets_last})
      .build();
}

Outputs lstm(const Node& node) {
  const bool is_coupled = node.flag("input_forget");
  const auto advance = [=](const Step& step) {
    const Value sums = matmul(step.state[0], step.weights) + step.input;
    const auto gate = [&](int number, Value cell) {
      const Value sum = step.gate(sums, number);
      return step.activate(0, step.extra ? sum + step.gate(*step.extra, number) * cell : sum);
    };
    const Value input = gate(0, step.state[1]);
    const Value forget = is_coupled ? 1 - input : gate(2, step.state[1]);
    const Value cell = forget * step.state[1] + input * step.activate(1, step.gate(sums, 3));
    return Values{gate(1, cell) * step.activations[2](cell), cell};
  };
  return Layer(node, {.gates = 4,
                      .states = 2,
                      .activations = {"Sigmoid", "Tanh", "Tanh"},
                      .advance = advance,
                      .has_peepholes = true})
      .build();
}

}  // namespace

Family recurrent_operators() { return {{"GRU", gru}, {"LSTM", lstm}, {"RNN", rnn}}; }

}  // namespace ferrule::onnx
