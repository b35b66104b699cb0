// Loops: the types of what they carry, their counter, and the stacks of what they emit.
#include <algorithm>

#include "graph/builder.hpp"
#include "graph/control.hpp"
#include "graph/lists.hpp"
#include "graph/print.hpp"
#include "graph/sizes.hpp"
#include "support/rejection.hpp"

namespace ferrule {
namespace {

/// What is taken to hold of the carried values in every turn. It starts as all that holds of the
/// initial values, and gives way to what a body is seen to do.
class Invariant {
 public:
  explicit Invariant(const Values& initial) : initial_(initial) {
    for (const Value x : initial) types_.push_back(x.type());
  }

  /// The types, with new sizes for the extents that change.
  std::vector<TensorType> instantiate(Graph& graph) const {
    std::vector<TensorType> types = types_;
    std::map<size_t, Sym> sizes;
    for (const auto& [place, group] : groups_) {
      if (!sizes.contains(group)) sizes[group] = new_size(graph, "extent");
      types[place.first].shape[place.second] = sizes[group];
    }
    return types;
  }

  /// Returns whether it had to give way.
  bool cover(const Turn& turn, const Values& next) {
    FERRULE_ASSERT(next.size() == types_.size());
    const std::vector<TensorType> before = types_;
    Groups groups;
    std::map<std::vector<Sym>, size_t, SymsLess> numbers;
    for (size_t i = 0; i < types_.size(); ++i) {
      const TensorType wider = common_type(types_[i], next[i].type());
      if (types_[i].is_tensor() && wider.container == Container::None && !wider.has_rank) {
        throw RankChange(
            fmt::format("a value that it carries goes from {} to {}, but must keep its rank",
                        to_string(turn.carried[i].type()), to_string(next[i].type())));
      }
      if (!wider.is_tensor()) {
        types_[i] = wider;
        for (Sym& extent : types_[i].shape) extent = turn.is_local(extent) ? kVaries : extent;
        continue;
      }
      for (int axis = 0; axis < next[i].rank(); ++axis) {
        const Sym& now = turn.carried[i].extent(axis);
        if (!groups_.contains({i, axis}) && next[i].extent(axis) == now) continue;
        const std::vector history{initial_[i].extent(axis), now, next[i].extent(axis)};
        groups[{i, axis}] = numbers.try_emplace(history, numbers.size()).first->second;
      }
    }
    return std::exchange(groups_, groups) != groups || types_ != before;
  }

 private:
  /// For each value and axis whose extent changes, a number. Those that share one stay equal.
  using Groups = std::map<std::pair<size_t, int>, size_t>;

  struct SymsLess {
    bool operator()(const std::vector<Sym>& a, const std::vector<Sym>& b) const {
      return std::ranges::lexicographical_compare(a, b, SymLess());
    }
  };

  const Values& initial_;
  std::vector<TensorType> types_;
  Groups groups_;
};

/// One value on its way round a loop.
struct Carried {
  Value initial;
  Value input;
  Value next;
  TensorType result;
};

/// `buffer`, if it has room for this turn's item, and otherwise a copy with twice as much.
Value with_room(Value buffer, Value item, const Sym& turn) {
  const auto keep = [&](Region& region) { return Values{region.capture(buffer)}; };
  const auto grow = [&](Region& region) {
    const Shape filled = joined({turn}, item.shape());
    const Value larger =
        allocate(region.graph(), item.dtype(), with_extent(filled, 0, turn * 2 + 1));
    if (is_empty(filled)) return Values{larger};
    return Values{overwrite(larger, view(region.capture(buffer), filled, axes_of(filled)), {})};
  };
  return branch(is_below(buffer.graph(), turn, buffer.extent(0)), keep, grow).front();
}

/// The stack of `item`. It grows, unless the number of turns and the item's shape are known
/// outside.
Carried stack_of(Graph& graph, Turn& turn, Value item, const std::optional<Sym>& count) {
  if (!item.type().is_tensor())
    reject("only tensors of known rank can be stacked, not {}", to_string(item.type()));
  const auto is_local = [&](const Sym& extent) { return turn.is_local(extent); };
  if (count && std::ranges::none_of(item.shape(), is_local)) {
    const Value buffer = allocate(graph, item.dtype(), joined({*count}, item.shape()));
    const Value input = turn.graph().add_input("carried", buffer.type());
    return {buffer, input, overwrite(input, item, {turn.number}), buffer.type()};
  }

  Shape initial{0};
  Shape inside{new_size(graph, "capacity")};
  Shape result{new_size(graph, "capacity")};
  for (const Sym& extent : item.shape()) {
    initial.push_back(is_local(extent) ? 0 : extent);
    inside.push_back(is_local(extent) ? new_size(graph, "extent") : extent);
    result.push_back(is_local(extent) ? new_size(graph, "extent") : extent);
    require(turn.graph(), {-min(turn.number, distance(inside.back(), extent))},
            "the tensors that it stacks must have the same shape in every turn");
  }
  const Value input = turn.graph().add_input("carried", {item.dtype(), inside});
  return {allocate(graph, item.dtype(), initial),
          input,
          overwrite(with_room(input, item, turn.number), item, {turn.number}),
          {item.dtype(), result}};
}

/// Whether a turn follows those that are `done`.
Value goes_on(Graph& graph, const Sym& done, const std::optional<Sym>& limit,
              std::optional<Value> condition) {
  if (!limit) return condition ? *condition : is_below(graph, 0, 1);
  const Value is_early = is_below(graph, done, *limit);
  return condition ? apply(Op::And, is_early, *condition) : is_early;
}

/// Adds the Loop, and returns its results.
Values close(Value enter, const Turn& turn, Value proceed, const std::vector<Carried>& carried) {
  Graph& graph = enter.graph();
  Values operands{enter};
  Values inputs;
  Values outputs{proceed};
  for (const Carried& x : carried) {
    operands.push_back(contained_as(x.initial, x.result.container));
    inputs.push_back(x.input);
    outputs.push_back(contained_as(x.next, x.result.container));
  }
  const Values captured = turn.captured();
  const Value node =
      graph.add(Loop{turn.close(inputs, captured, outputs), static_cast<int>(carried.size())},
                joined(operands, captured), {});
  Values results;
  for (int i = 0; i < carried.size(); ++i)
    results.push_back(graph.add(Result{i}, {node}, carried[i].result));
  return results;
}

/// Each stack, cut to what was filled.
Values trimmed(Values stacks, Value turns, std::optional<Sym> count) {
  for (Value& stack : stacks) {
    if (!count) count = read_sizes(turns, "turns", "it makes too many turns").front();
    stack = slice(stack, 0, 0, *count);
  }
  return stacks;
}

LoopResults without_turns(Graph& graph, const Turn& turn, const Values& initial,
                          const Values& emitted) {
  Values stacks;
  for (const Value item : emitted) {
    Shape shape{0};
    for (const Sym& extent : item.shape()) shape.push_back(turn.is_local(extent) ? 0 : extent);
    stacks.push_back(zeros(graph, item.dtype(), shape));
  }
  return {initial, stacks, size_scalar(graph, 0)};
}

}  // namespace

LoopResults loop(Graph& graph, const std::optional<Sym>& limit, std::optional<Value> condition,
                 const Values& initial, const LoopBody& body) {
  for (Invariant invariant(initial);;) {
    Turn turn(graph);
    const Value counter = turn.graph().add_input("carried", {DType::I64});
    for (const TensorType& type : invariant.instantiate(graph))
      turn.carried.push_back(turn.graph().add_input("carried", type));
    turn.number = read_sizes(counter, "turn", "it makes too many turns").front();
    const Next next = body(turn);
    turn.graph().set_sources(graph.sources());
    if (limit == 0) return without_turns(graph, turn, initial, next.emitted);
    if (invariant.cover(turn, next.carried)) continue;

    const std::optional<Sym> count = condition || next.proceed ? std::nullopt : limit;
    const std::vector<TensorType> types = invariant.instantiate(graph);
    std::vector<Carried> carried;
    for (size_t i = 0; i < initial.size(); ++i)
      carried.push_back({initial[i], turn.carried[i], next.carried[i], types[i]});
    for (const Value item : next.emitted) carried.push_back(stack_of(graph, turn, item, count));
    carried.push_back({size_scalar(graph, 0), counter, size_scalar(turn.graph(), turn.number + 1),
                       counter.type()});

    const Values results =
        close(goes_on(graph, 0, limit, condition), turn,
              goes_on(turn.graph(), turn.number + 1, limit, next.proceed), carried);
    const auto stacks = results.begin() + std::ssize(initial);
    return {{results.begin(), stacks},
            trimmed({stacks, results.end() - 1}, results.back(), count),
            results.back()};
  }
}

}  // namespace ferrule
