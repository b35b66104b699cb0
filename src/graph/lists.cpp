#include "graph/lists.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/control.hpp"
#include "graph/print.hpp"
#include "graph/sizes.hpp"
#include "support/rejection.hpp"

namespace ferrule {
namespace {

/// The type of a list that holds no tensor, and so can become a list of any. It has no rank, and a
/// shape that tells it from a list whose tensors may differ in rank.
TensorType vacant(DType dtype, Container container) { return {dtype, {0}, container, false}; }
bool is_vacant(const TensorType& type) { return !type.has_rank && !type.shape.empty(); }

bool is_step(Value list, List step) { return list.node().primitive == Primitive(step); }

/// What the container of an optional's item is.
Container inside(Container container) {
  if (container == Container::Optional) return Container::None;
  return container == Container::OptionalSequence ? Container::Sequence : container;
}

Value empty_like(Value list) {
  return list_of(list.graph(), list.dtype(), list.type().container, {});
}

/// The last item of a list that has one.
Value last_of(Value list) {
  if (is_step(list, List::Prepend)) return list.operand(0);
  TensorType type = list.type();
  const bool holds_list = type.container == Container::OptionalSequence;
  type.container = holds_list ? Container::Sequence : Container::None;
  if (!holds_list && is_vacant(type)) fail("the sequence is empty");
  for (Sym& extent : type.shape) {
    if (extent == kVaries && !holds_list) extent = new_size(list.graph(), "extent");
  }
  return list.graph().add(List::First, {list}, std::move(type));
}

/// The items before that.
Value rest_of(Value list) {
  if (is_step(list, List::Prepend)) return list.operand(1);
  return list.graph().add(List::Rest, {list}, list.type());
}

/// Moves `count` items from the back of one sequence to the back of another, and returns both.
Values transfer(Value from, Value to, const Sym& count) {
  if (count == 0 || is_vacant(from.type())) return {from, to};
  return repeat(from.graph(), count, {from, to},
                [](Turn& turn) -> Next {
                  const Value source = turn.carried[0];
                  return {{rest_of(source), append(turn.carried[1], last_of(source))}};
                })
      .carried;
}

/// Takes `count` items off, lets `edit` change what is left, and puts them back.
Value edit_behind(Value sequence, const Sym& count, const std::function<Value(Value)>& edit) {
  const Values parts = transfer(sequence, empty_like(sequence), count);
  return transfer(parts[1], edit(parts[0]), count)[1];
}

/// A position from the front, below `length + spare`.
Sym resolve_position(Graph& graph, const Sym& position, const Sym& length, int spare) {
  const std::string complaint =
      position.is_constant() && length.is_constant()
          ? fmt::format("the position {} is out of range for a sequence of {}", position, length)
          : "the position is out of range for the sequence";
  if (position.lowest() > kMaxElements || position.highest() < -kMaxElements)
    throw Error(complaint);
  require(graph, {position + length, length + spare - 1 - position}, complaint);
  return from_start(position, length);
}

/// The last item needs no walk to find.
void require_items(Value list, const std::string& complaint) {
  const std::optional<Values> items = known_items(list);
  if (!items) require_all(has_items(list), complaint);
  if (items && items->empty()) throw Error(complaint);
}

/// One walk measures the result, and another fills it from its end.
Value concat_by_walking(Value sequence, int axis, bool is_new_axis) {
  Graph& graph = sequence.graph();
  const auto last_part = [&](Value list) {
    return is_new_axis ? with_axis(last_of(list), axis) : last_of(list);
  };
  const auto measure = [&](Turn& turn) -> Next {
    const Value rest = rest_of(turn.carried[0]);
    const Value extent =
        reshape(sizes(turn.graph(), {last_part(turn.carried[0]).extent(axis)}), {});
    return {.carried = {rest, turn.carried[1] + extent}, .proceed = has_items(rest)};
  };
  Shape shape = last_part(sequence).shape();
  const Value zero = size_scalar(graph, 0);
  const Value total = repeat_while(has_items(sequence), {sequence, zero}, measure).carried[1];
  shape[axis] = read_sizes(total, "extent", "its result is too large").front();

  const auto fill = [&](Turn& turn) -> Next {
    const Value rest = rest_of(turn.carried[0]);
    Value part = last_part(turn.carried[0]);
    part = conform(part, with_extent(shape, axis, part.extent(axis)),
                   "the tensors of the sequence differ along an axis that is not joined");
    const Value start = turn.carried[1] - reshape(sizes(turn.graph(), {part.extent(axis)}), {});
    const Indices corner =
        with_extent(Indices(shape.size()), axis, read_sizes(start, "start", "")[0]);
    return {.carried = {rest, start, overwrite(turn.carried[2], part, corner)},
            .proceed = has_items(rest)};
  };
  const Value result = allocate(graph, sequence.dtype(), shape);
  return repeat_while(has_items(sequence), {sequence, total, result}, fill).carried[2];
}

/// The known items of a sequence as one view, if they are evenly spaced parts of one tensor.
std::optional<Value> as_one_view(const Values& items) {
  const auto is_part = [&](Value item) {
    const auto* view = item.node().as<View>();
    return view != nullptr && view->access.guards.empty() && item.shape() == items[0].shape() &&
           item.operand(0) == items[0].operand(0);
  };
  if (items.size() < 2 || !std::ranges::all_of(items, is_part)) return std::nullopt;
  const auto indices_of = [&](size_t i) { return items[i].node().as<View>()->access.indices; };
  const Shape shape = joined({std::ssize(items)}, items[0].shape());
  const Indices inner = axes_of(items[0].shape(), 1);
  Indices indices = indices_of(0);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Sym step = indices_of(1)[axis] - indices[axis];
    for (int64_t i = 2; i < std::ssize(items); ++i) {
      if (indices_of(i)[axis] != indices[axis] + step * i) return std::nullopt;
    }
    indices[axis] = substitute(indices[axis], axes_to(inner)) +
                    substitute(step, axes_to(inner)) * Sym::axis(0, shape[0]);
  }
  return view(items[0].operand(0), shape, indices);
}

}  // namespace

bool is_optional(const TensorType& type) { return inside(type.container) != type.container; }

TensorType common_type(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype || inside(a.container) != inside(b.container))
    reject("one value cannot be both {} and {}", to_string(a), to_string(b));
  TensorType type = is_vacant(a) ? b : a;
  type.container = is_optional(a) ? a.container : b.container;
  if (is_vacant(a) || is_vacant(b)) return type;
  if (!a.has_rank || !b.has_rank || a.shape.size() != b.shape.size())
    return {type.dtype, {}, type.container, false};
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) type.shape[axis] = kVaries;
  }
  return type;
}

Value contained_as(Value x, Container container) {
  return x.type().container == container ? x : optional_of(x);
}

Value list_of(Graph& graph, DType dtype, Container container, const Values& items) {
  Value list = graph.add(List::Empty, {}, vacant(dtype, container));
  for (const Value item : items) list = append(list, item);
  return list;
}

std::optional<Values> known_items(Value list) {
  Values items;
  for (; is_step(list, List::Prepend); list = list.operand(1)) items.push_back(list.operand(0));
  const bool is_empty =
      is_step(list, List::Empty) ||
      (is_vacant(list.type()) && list.type().container != Container::OptionalSequence);
  if (!is_empty) return std::nullopt;
  std::ranges::reverse(items);
  return items;
}

Value has_items(Value list) {
  if (is_step(list, List::Prepend)) return is_below(list.graph(), 0, 1);
  if (known_items(list)) return is_below(list.graph(), 0, 0);
  return equal(reshape(list.graph().add(List::IsEmpty, {list}, {DType::I32, {1}}), {}), 0);
}

Value optional_of(Value item) {
  const bool is_sequence = item.type().container == Container::Sequence;
  return list_of(item.graph(), item.dtype(),
                 is_sequence ? Container::OptionalSequence : Container::Optional, {item});
}

Value item_of(Value optional) {
  require_items(optional, "the optional has no value");
  return last_of(optional);
}

Value append(Value sequence, Value item) {
  if (item.dtype() != sequence.dtype())
    reject("a sequence of {} cannot hold a tensor of {}", sequence.dtype(), item.dtype());
  TensorType type = item.type();
  type.container = sequence.type().container;
  return sequence.graph().add(List::Prepend, {item, sequence}, common_type(type, sequence.type()));
}

Sym length_of(Value sequence) {
  if (const std::optional<Values> items = known_items(sequence)) return std::ssize(*items);
  const LoopResults walk = repeat_while(has_items(sequence), {sequence}, [](Turn& turn) -> Next {
    const Value rest = rest_of(turn.carried[0]);
    return {.carried = {rest}, .proceed = has_items(rest)};
  });
  return read_sizes(walk.turns, "length", "").front();
}

Value item_at(Value sequence, const Sym& position) {
  if (position == -1) {
    require_items(sequence, "the sequence is empty");
    return last_of(sequence);
  }
  const Sym length = length_of(sequence);
  const Sym index = resolve_position(sequence.graph(), position, length, 0);
  if (length.is_constant() && index.is_constant())
    return known_items(sequence).value().at(index.value());
  const auto drop = [](Turn& turn) -> Next { return {{rest_of(turn.carried[0])}}; };
  return last_of(repeat(sequence.graph(), length - 1 - index, {sequence}, drop).carried[0]);
}

Value insert_at(Value sequence, const Sym& position, Value item) {
  const Sym length = length_of(sequence);
  const Sym behind = length - resolve_position(sequence.graph(), position, length, 1);
  if (!length.is_constant() || !behind.is_constant())
    return edit_behind(sequence, behind, [&](Value front) { return append(front, item); });
  Values items = known_items(sequence).value();
  items.insert(items.end() - behind.value(), item);
  return list_of(sequence.graph(), sequence.dtype(), Container::Sequence, items);
}

Value erase_at(Value sequence, const Sym& position) {
  if (position == -1) {
    require_items(sequence, "the sequence is empty");
    return rest_of(sequence);
  }
  const Sym length = length_of(sequence);
  const Sym index = resolve_position(sequence.graph(), position, length, 0);
  if (!length.is_constant() || !index.is_constant())
    return edit_behind(sequence, length - 1 - index, rest_of);
  Values items = known_items(sequence).value();
  items.erase(items.begin() + index.value());
  return list_of(sequence.graph(), sequence.dtype(), Container::Sequence, items);
}

Value concat_items(Value sequence, int axis, bool is_new_axis) {
  FERRULE_ASSERT(sequence.type().has_rank);
  require_items(sequence, "the sequence is empty");
  std::optional<Values> items = known_items(sequence);
  if (!items) return concat_by_walking(sequence, axis, is_new_axis);
  for (Value& item : *items) item = is_new_axis ? with_axis(item, axis) : item;
  return concat(*items, axis);
}

Value materialize(Value x) {
  const Values items = known_items(x).value_or(Values());
  const std::optional<Value> whole =
      items.size() > Region::kMaxCapturedItems ? as_one_view(items) : std::nullopt;
  if (!whole) return x;
  const auto add_item = [&](Turn& turn) -> Next {
    return {{append(turn.carried[0], row(turn.capture(*whole), 0, turn.number))}};
  };
  return repeat(x.graph(), whole->extent(0), {empty_like(x)}, add_item).carried[0];
}

PackedSequence pack(Value sequence) {
  FERRULE_ASSERT(sequence.type().has_rank);
  Graph& graph = sequence.graph();
  const Sym length = length_of(sequence);
  if (const std::optional<Value> whole = as_one_view(known_items(sequence).value_or(Values()))) {
    const Sym start = (length - 1 - Sym::axis(0, length)) * product(sequence.shape());
    return {flattened(*whole), generate(graph, {length, 1}, Expr::index(start)), sequence.shape()};
  }

  const auto measure = [&](Turn& turn) -> Next {
    const Value item = last_of(turn.carried[0]);
    const Value start = turn.carried[1];
    Values entry{start};
    for (int axis = 0; axis < item.rank(); ++axis) {
      if (sequence.extent(axis) == kVaries)
        entry.push_back(sizes(turn.graph(), {item.extent(axis)}));
    }
    return {{rest_of(turn.carried[0]), start + sizes(turn.graph(), {product(item.shape())})},
            {concat(entry, 0)}};
  };
  const LoopResults measured = repeat(graph, length, {sequence, sizes(graph, {0})}, measure);
  const Value table = measured.stacked[0];
  const auto fill = [&](Turn& turn) -> Next {
    const Value item = last_of(turn.carried[0]);
    const Indices start =
        read_sizes(row(row(turn.capture(table), 0, turn.number), 0, 0), "start", "");
    return {{rest_of(turn.carried[0]), overwrite(turn.carried[1], flattened(item), start)}};
  };
  const Value elements =
      allocate(graph, sequence.dtype(),
               read_sizes(measured.carried[1], "elements", "a sequence is too large"));
  return {repeat(graph, length, {sequence, elements}, fill).carried[1], table, sequence.shape()};
}

Value item_at(const PackedSequence& sequence, const Sym& position) {
  Graph& graph = sequence.table.graph();
  const Sym index = resolve_position(graph, position, sequence.length(), 0);
  const Shape entry =
      read_sizes(row(sequence.table, 0, sequence.length() - 1 - index), "extent", "");
  Shape shape = sequence.shape;
  auto next = entry.begin() + 1;
  for (Sym& extent : shape) extent = extent == kVaries ? *next++ : extent;
  return view(sequence.elements, shape, {entry[0] + flatten(axes_of(shape), shape)});
}

Values map_items(const Values& sequences,
                 const std::function<Values(Region&, const Values& items)>& body) {
  Graph& graph = sequences.front().graph();
  const Sym length = length_of(sequences.front());
  for (const Value other : std::span(sequences).subspan(1))
    require_equal(graph, {length_of(other)}, {length}, "its sequences differ in length");

  // The results' types decide what the loop starts with, so the body is first built to be dropped.
  Values initial = sequences;
  {
    Region trial(graph);
    Values items;
    for (const Value x : sequences) items.push_back(last_of(trial.graph().add_input("", x.type())));
    for (const Value result : body(trial, items))
      initial.push_back(list_of(graph, result.dtype(), Container::Sequence, {}));
  }
  const LoopResults walk = repeat(graph, length, initial, [&](Turn& turn) {
    Next next;
    Values items;
    for (const Value list : std::span(turn.carried).first(sequences.size())) {
      items.push_back(last_of(list));
      next.carried.push_back(rest_of(list));
    }
    for (const Value result : body(turn, items))
      next.carried.push_back(append(turn.carried[next.carried.size()], result));
    return next;
  });
  Values results;
  for (const Value reversed : std::span(walk.carried).subspan(sequences.size()))
    results.push_back(transfer(reversed, empty_like(reversed), length)[1]);
  return results;
}

}  // namespace ferrule
