// Operators that search and sort, most of whose results have a size that depends on values.
#include "graph/control.hpp"
#include "graph/layers.hpp"
#include "graph/sequential.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// The row-major positions where `mask` is true.
Value positions_of(const Node& node, Value mask, const std::string& name) {
  const Value flat = flattened(mask);
  // Old exporters spell a range as the positions in a tensor of ones.
  if (mask.node().primitive == Primitive(Map{Scalar::integer(DType::Bool, 1)}))
    return true_positions(flat, flat.extent(0));
  const Value count = reduce(Op::Add, cast(flat, DType::I64), {0}, false);
  return true_positions(flat, extent_from(node, count, name, "it finds too many elements"));
}

Value non_zero(const Node& node) {
  const Value x = node.input(0);
  Value rest = along_axis(positions_of(node, cast(x, DType::Bool), "nonzero"), 1, 2);
  if (x.rank() == 0) return slice(rest, 0, 0, 0);
  std::vector<Value> coordinates(x.rank());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Value extent = size_like(rest, x.extent(axis));
    coordinates[axis] = apply(Op::Rem, rest, extent);
    rest = rest / extent;
  }
  coordinates[0] = rest;
  return concat(coordinates, 0);
}

/// The tensor and the axis that a node works along. Without an axis, the tensor is flattened.
std::pair<Value, int> items_of(const Node& node) {
  const Value x = node.input(0);
  if (!node.has("axis")) return {flattened(x), 0};
  return {x, resolve_axis(node.integer("axis"), x.rank())};
}

Value compress(const Node& node) {
  const auto [x, axis] = items_of(node);
  require_rank(node.bool_input(1), 1, "condition");
  return take(x, positions_of(node, node.input(1), "selected"), axis);
}

Outputs top_k(const Node& node) {
  const Value x = node.input(0);
  const int axis = resolve_axis(node.integer("axis", -1), x.rank());
  node.flag("sorted");  // The results always are.
  const std::string complaint = fmt::format(
      "its k must be from 0 to the extent of axis {} of the shape {}", axis, to_string(x.shape()));
  if (node.opset() >= 10) node.integer_input(1);
  const Sym k = node.opset() < 10 ? node.integer("k")
                                  : extent_from(node, node.scalar_input(1), "k", complaint);
  require(node.graph(), {k}, complaint);
  require(node.graph(), {x.extent(axis) - k}, complaint);
  const Value indices = argsort(x, axis, k, node.flag("largest", true));
  return std::vector{take_along(x, indices, axis), indices};
}

/// The indices that sort the rows of a matrix, stably and as a dictionary does. A loop sorts them
/// by each column in turn, from the last.
Value order_of_rows(Value rows) {
  Graph& graph = rows.graph();
  const Sym& count = rows.extent(0);
  if (rows.extent(1) == 1) return argsort(flattened(rows), 0, count);
  const Value unchanged = iota(graph, {count}, 0);
  if (is_empty(rows.shape())) return unchanged;
  const LoopBody pass = [&](Turn& turn) -> Next {
    const Value order = turn.carried[0];
    const Value column = row(turn.capture(rows), 1, rows.extent(1) - 1 - turn.number);
    return {{take(order, argsort(take(column, order, 0), 0, count), 0)}};
  };
  return repeat(graph, rows.extent(1), {unchanged}, pass).carried[0];
}

/// Whether each row of a matrix differs from the one before. All NaNs are one value.
Value starts_a_run(Value rows) {
  const Indices axes = axes_of(rows.shape());
  const Value before = view(rows, rows.shape(), {max(axes[0] - 1, 0), axes[1]});
  const Value differs = map({rows, before}, [](std::span<const Expr> pair) {
    const Expr is_number = apply(Op::Or, {equal(pair[0], pair[0]), equal(pair[1], pair[1])});
    return apply(Op::And, {is_number, apply(Op::Not, {equal(pair[0], pair[1])})});
  });
  return apply(Op::Or, reduce(Op::Max, differs, {1}, false),
               equal(iota(rows.graph(), {rows.extent(0)}, 0), 0));
}

/// The vector whose element `order[i]` is `values[i]`, where `order` is a permutation.
Value unsorted(Value values, Value order) { return put_along(order, order, values, 0); }

Outputs unique(const Node& node) {
  const auto [x, axis] = items_of(node);
  const Sym& count = x.extent(axis);
  std::vector<int> axes = identity_order(x.rank());
  std::rotate(axes.begin(), axes.begin() + axis, axes.begin() + axis + 1);
  const Value rows = reshape(transpose(x, axes), {count, product(with_extent(x.shape(), axis, 1))});

  const Value order = order_of_rows(rows);
  const Value is_start = starts_a_run(take(rows, order, 0));
  const Value starts = positions_of(node, is_start, "unique");
  const Sym& runs = starts.extent(0);
  const Value ends = slice(concat({starts, sizes(node.graph(), {count})}, 0), 0, 1, runs);

  Value firsts = take(order, starts, 0);
  Value inverse = unsorted(scan(Op::Add, cast(is_start, DType::I64), 0) - 1, order);
  Value counts = ends - starts;
  if (!node.flag("sorted", true)) {
    const Value arrival = argsort(firsts, 0, runs);
    firsts = take(firsts, arrival, 0);
    inverse = take(unsorted(iota(node.graph(), {runs}, 0), arrival), inverse, 0);
    counts = take(counts, arrival, 0);
  }
  return std::vector{take(x, firsts, axis), firsts, inverse, counts};
}

}  // namespace

Family search_operators() {
  return {{"Compress", compress}, {"NonZero", non_zero}, {"TopK", top_k}, {"Unique", unique}};
}

}  // namespace ferrule::onnx
