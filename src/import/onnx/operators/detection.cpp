// Non-maximum suppression.
#include "graph/control.hpp"
#include "graph/lists.hpp"
#include "graph/sequential.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// Boxes as a vector for each edge, so that one can be compared with all at the speed of a map.
struct Boxes {
  /// `edges` is [4, boxes]: the two least coordinates, and the two greatest.
  explicit Boxes(Value edges)
      : top(row(edges, 0, 0)),
        left(row(edges, 0, 1)),
        bottom(row(edges, 0, 2)),
        right(row(edges, 0, 3)) {}

  Value area() const { return (bottom - top) * (right - left); }

  Value top, left, bottom, right;
};

/// From ONNX's [boxes, 4].
Value edges_of(Value boxes, bool is_centred) {
  const Value columns = transpose(boxes, {1, 0});
  const Value first = slice(columns, 0, 0, 2);
  const Value second = slice(columns, 0, 2, 2);
  return is_centred ? concat({first - second / 2, first + second / 2}, 0)
                    : concat({minimum(first, second), maximum(first, second)}, 0);
}

/// It is 0 or NaN for boxes that share no area, and so above no threshold.
Value intersection_over_union(const Boxes& a, const Boxes& b) {
  const Value height = maximum(minimum(a.bottom, b.bottom) - maximum(a.top, b.top), 0);
  const Value width = maximum(minimum(a.right, b.right) - maximum(a.left, b.left), 0);
  const Value shared = height * width;
  return shared / (a.area() + b.area() - shared);
}

/// The positions of the boxes that are kept, of those that `edges` has from best to worst. A turn
/// keeps the first that remains, and strikes out those after it that overlap it.
Value survivors(Value edges, Value threshold, const Sym& limit) {
  Graph& graph = edges.graph();
  const Sym count = edges.extent(1);
  const auto keep_first = [&](Turn& turn) -> Next {
    // The vector holds each box's position, or `count` once it is struck out, and sheds its front.
    const Value first = turn.carried[0];
    const Value remaining = turn.carried[1];
    const Sym position = read_sizes(first, "box", "").front();
    const Sym after = name_size(turn.graph(), "boxes", max(count - 1 - position, 0));
    const Value all = turn.capture(edges);
    const Value overlap = intersection_over_union(Boxes(row(all, 1, position)),
                                                  Boxes(slice(all, 1, position + 1, after)));
    const Value end = cast(size_scalar(turn.graph(), count), DType::I32);
    const Value left = where(less(turn.capture(threshold), overlap), end,
                             slice(remaining, 0, remaining.extent(0) - after, after));
    const Value next = reduce(Op::Min, left, {0}, false);
    return {{next, left}, {cast(first, DType::I64)}, less(next, end)};
  };
  const Value positions = cast(iota(graph, {count}, 0), DType::I32);
  return loop(graph, limit, is_below(graph, 0, count), {scalar_like(positions, 0), positions},
              keep_first)
      .stacked.front();
}

/// The indices of the boxes whose scores pass `floor`, from the best.
Value candidates(Value scores, std::optional<Value> floor) {
  if (!floor) return argsort(scores, 0, scores.extent(0), true);
  const Value passing = true_positions(less(*floor, scores), "candidates");
  return take(passing, argsort(take(scores, passing, 0), 0, passing.extent(0), true), 0);
}

Value non_max_suppression(const Node& node) {
  Graph& graph = node.graph();
  require_rank(node.float_input(0), 3, "boxes");
  require_rank(node.float_input(1), 3, "scores");
  const Value scores = node.input(1);
  const Value boxes =
      conform(node.input(0), {scores.extent(0), scores.extent(2), 4},
              fmt::format("boxes of shape {} do not go with scores of shape {}",
                          to_string(node.input(0).shape()), to_string(scores.shape())));
  const Sym requested = node.has_input(2) ? node.known_size(2, "max_output_boxes_per_class") : 0;
  const Sym limit = name_size(graph, "limit", max(min(requested, kMaxElements), 0));
  const Value threshold = node.has_input(3) ? node.scalar_input(3) : scalar_like(boxes, 0);
  const std::optional<Value> floor =
      node.has_input(4) ? std::optional(node.scalar_input(4)) : std::nullopt;
  const bool is_centred = node.flag("center_point_box");
  require(graph, {INT32_MAX - scores.extent(2)}, "it has more than 2147483647 boxes");
  require_all(equal(clamp(threshold, 0, 1), threshold), "its iou_threshold must be from 0 to 1");

  const Value none = generate(graph, {0, 3}, Expr::index(0));
  if (is_empty(scores.shape())) return none;
  const auto add_class = [&](Turn& turn) -> Next {
    const Sym classes = max(scores.extent(1), 1);
    const Sym image = turn.number / classes;
    const Sym label = turn.number % classes;
    const Value order = candidates(row(row(turn.capture(scores), 0, image), 0, label),
                                   floor ? std::optional(turn.capture(*floor)) : std::nullopt);
    const Value edges = edges_of(take(row(turn.capture(boxes), 0, image), order, 0), is_centred);
    const Value kept = take(order, survivors(edges, turn.capture(threshold), limit), 0);
    const Shape column{kept.extent(0), 1};
    return {{append(turn.carried[0], concat({generate(turn.graph(), column, Expr::index(image)),
                                             generate(turn.graph(), column, Expr::index(label)),
                                             reshape(kept, column)},
                                            1))}};
  };
  const Value start = list_of(graph, DType::I64, Container::Sequence, {none});
  return concat_items(
      repeat(graph, scores.extent(0) * scores.extent(1), {start}, add_class).carried[0], 0, false);
}

}  // namespace

Family detection_operators() { return {{"NonMaxSuppression", non_max_suppression}}; }

}  // namespace ferrule::onnx
