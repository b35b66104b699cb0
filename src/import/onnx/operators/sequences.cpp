// Sequences and optionals.
#include <algorithm>

#include "graph/control.hpp"
#include "graph/lists.hpp"
#include "graph/print.hpp"
#include "import/onnx/inputs.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/tensors.hpp"

namespace ferrule::onnx {
namespace {

/// A tensor is split into more parts than this by a loop, even if their number is known.
constexpr int64_t kMaxKnownParts = 1 << 12;

Value sequence_of(Graph& graph, DType dtype, const Values& items) {
  return list_of(graph, dtype, Container::Sequence, items);
}

/// A tensor that is only stored, so its rank need not be known.
Value require_item(Value x) {
  if (x.type().container != Container::None)
    reject("a sequence holds tensors, not {}", to_string(x.type()));
  return x;
}

Value sequence_empty(const Node& node) {
  return sequence_of(node.graph(), node.has("dtype") ? to_dtype(node.integer("dtype")) : DType::F32,
                     {});
}

Value sequence_construct(const Node& node) {
  Value sequence = sequence_of(node.graph(), node.any_input(0).dtype(), {});
  for (int i = 0; i < node.input_count(); ++i)
    sequence = append(sequence, require_item(node.any_input(i)));
  return sequence;
}

Value sequence_length(const Node& node) {
  const std::optional<PackedSequence> packed = node.packed_input(0);
  const Sym length = packed ? packed->length() : length_of(node.sequence_input(0));
  return size_scalar(node.graph(), length);
}

Value sequence_at(const Node& node) {
  const Sym position = node.known_size(1, "position");
  if (const auto packed = node.packed_input(0)) return item_at(*packed, position);
  return item_at(node.sequence_input(0), position);
}

Value sequence_insert(const Node& node) {
  const Value sequence = node.sequence_input(0);
  const Value item = require_item(node.any_input(1));
  if (!node.has_input(2)) return append(sequence, item);
  return insert_at(sequence, node.known_size(2, "position"), item);
}

Value sequence_erase(const Node& node) {
  return erase_at(node.sequence_input(0), node.has_input(1) ? node.known_size(1, "position") : -1);
}

Value concat_from_sequence(const Node& node) {
  const Value sequence = node.sequence_input(0);
  const bool is_new_axis = node.flag("new_axis");
  if (const std::optional<Values> items = known_items(sequence); items && items->empty())
    fail("the sequence is empty");
  if (!sequence.type().has_rank)
    reject("the tensors of the sequence must have one rank, which is known at compile time");
  const int axis = resolve_axis(node.integer("axis"), sequence.rank() + (is_new_axis ? 1 : 0));
  return concat_items(sequence, axis, is_new_axis);
}

/// The sequence of `part(x, i)` for each `i` below `count`.
Value parts_of(Value x, const Sym& count, const std::function<Value(Value, const Sym&)>& part) {
  Value parts = sequence_of(x.graph(), x.dtype(), {});
  if (count.is_constant() && count.value() <= kMaxKnownParts) {
    for (int64_t i = 0; i < count.value(); ++i) parts = append(parts, part(x, i));
    return parts;
  }
  const auto add_part = [&](Turn& turn) -> Next {
    return {{append(turn.carried[0], part(turn.capture(x), turn.number))}};
  };
  return repeat(x.graph(), count, {parts}, add_part).carried[0];
}

Value split_evenly(Value x, int axis, const Sym& requested) {
  const Sym& extent = x.extent(axis);
  const Sym step = min(requested, kMaxElements);
  if (step.highest() < 1) fail("its split must be positive, not {}", step);
  require(x.graph(), {step - 1}, "its split must be positive");
  const Sym length = name_size(x.graph(), "split", step);
  return parts_of(x, ceil_div(extent, max(length, 1)), [&](Value whole, const Sym& i) {
    if (length == 1) return slice(whole, axis, i, 1);
    const Sym rest = max(extent - i * length, 0);
    return slice(whole, axis, i * length, name_size(whole.graph(), "extent", min(length, rest)));
  });
}

Value split_by_lengths(const Node& node, Value x, int axis) {
  Graph& graph = node.graph();
  const Sym& extent = x.extent(axis);
  const std::string complaint =
      fmt::format("its split must be lengths that add up to the extent {}", extent);
  const Value lengths = cast(node.integer_input(1), DType::I64);
  require_rank(lengths, 1, "split");
  if (const std::optional<Shape> known = node.sizes_if_known(lengths)) {
    Values parts;
    Sym start = 0;
    for (const Sym& length : *known) {
      require(graph, {length, extent - start - length}, complaint);
      parts.push_back(slice(x, axis, std::exchange(start, start + length), length));
    }
    require_equal(graph, {start}, {extent}, complaint);
    return sequence_of(graph, x.dtype(), parts);
  }

  const auto add_part = [&](Turn& turn) -> Next {
    const Value length = row(turn.capture(lengths), 0, turn.number);
    const Sym start = read_sizes(turn.carried[1], "start", complaint).front();
    const Sym count = read_sizes(length, "extent", complaint).front();
    require(turn.graph(), {extent - start - count}, complaint);
    return {{append(turn.carried[0], slice(turn.capture(x), axis, start, count)),
             turn.carried[1] + length}};
  };
  const Values initial{sequence_of(graph, x.dtype(), {}), scalar_like(lengths, 0)};
  const Values results = repeat(graph, lengths.extent(0), initial, add_part).carried;
  require_equal(graph, read_sizes(results[1], "total", complaint), {extent}, complaint);
  return results[0];
}

Value split_to_sequence(const Node& node) {
  const Value x = node.input(0);
  const int axis = resolve_axis(node.integer("axis", 0), x.rank());
  const bool keeps_axis = node.flag("keepdims", true);
  if (node.has_input(1)) {
    return node.input(1).rank() == 0 ? split_evenly(x, axis, node.known_size(1, "split"))
                                     : split_by_lengths(node, x, axis);
  }
  if (keeps_axis) return split_evenly(x, axis, 1);
  return parts_of(x, x.extent(axis),
                  [&](Value whole, const Sym& i) { return row(whole, axis, i); });
}

Outputs sequence_map(const Node& node) {
  const GraphRecord& body = node.subgraph("body");
  Values sequences{node.sequence_input(0)};
  for (int i = 1; i < node.input_count(); ++i) {
    if (node.any_input(i).type().container != Container::None)
      sequences.push_back(node.sequence_input(i));
  }
  const auto apply_body = [&](Region* region, const Values& items) {
    Values arguments;
    auto item = items.begin();
    for (int i = 0; i < node.input_count(); ++i) {
      const Value x = node.any_input(i);
      if (x.type().container != Container::None) {
        arguments.push_back(*item++);
      } else {
        arguments.push_back(region != nullptr ? region->capture(x) : x);
      }
    }
    Values results = node.expand(body, region, arguments);
    std::ranges::for_each(results, require_item);
    return results;
  };

  std::vector<Values> known;
  for (const Value sequence : sequences) {
    if (std::optional<Values> items = known_items(sequence)) known.push_back(*std::move(items));
  }
  const bool is_empty = std::ranges::any_of(known, &Values::empty);
  if (known.size() < sequences.size() && !is_empty) {
    return map_items(
        sequences, [&](Region& region, const Values& items) { return apply_body(&region, items); });
  }
  for (const Value sequence : sequences) {
    require_equal(node.graph(), {length_of(sequence)}, {std::ssize(known.front())},
                  "its sequences differ in length");
  }
  Values results;
  for (const int64_t type : is_empty ? body.output_types : Extents())
    results.push_back(
        sequence_of(node.graph(), type != 0 ? to_dtype(type) : sequences[0].dtype(), {}));
  for (size_t position = 0; position < known.front().size(); ++position) {
    Values items;
    for (const Values& sequence : known) items.push_back(sequence[position]);
    const Values mapped = apply_body(nullptr, items);
    for (size_t i = 0; i < mapped.size(); ++i) {
      if (position == 0) results.push_back(sequence_of(node.graph(), mapped[i].dtype(), {}));
      results[i] = append(results[i], mapped[i]);
    }
  }
  return results;
}

Value optional(const Node& node) {
  if (node.has_input(0)) {
    node.ignore({"type"});
    if (is_optional(node.any_input(0).type())) reject("an optional cannot hold an optional");
    return optional_of(node.any_input(0));
  }
  Declaration type = node.declared_type("type");
  type.kind = type.kind == "tensor" ? "optional" : "optional " + type.kind;
  const Container container = container_of(type);
  return list_of(node.graph(), to_dtype(type.element_type), container, {});
}

Value optional_has_element(const Node& node) {
  if (node.has_input(0) && is_optional(node.any_input(0).type()))
    return has_items(node.any_input(0));
  return generate(node.graph(), {}, Scalar::integer(DType::Bool, node.has_input(0) ? 1 : 0));
}

Value optional_get_element(const Node& node) {
  const Value x = node.any_input(0);
  return is_optional(x.type()) ? item_of(x) : x;
}

}  // namespace

Family sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional", optional},
      {"OptionalGetElement", optional_get_element},
      {"OptionalHasElement", optional_has_element},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct", sequence_construct},
      {"SequenceEmpty", sequence_empty},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength", sequence_length},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace ferrule::onnx
