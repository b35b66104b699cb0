// Determinants, by Gaussian elimination with partial pivoting.
#include "graph/control.hpp"
#include "graph/layers.hpp"
#include "graph/sequential.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// A matrix of at most this order is written out, and needs no loop.
constexpr int64_t kMaxUnrolledOrder = 6;

/// Takes the product of the pivots so far, and what remains of [matrices, order, order]. That moves
/// up and left by one, and zeros fill in behind it. They never win a tie for the pivot.
Values eliminate(Value product, Value rest) {
  const Shape& shape = rest.shape();
  const Value chosen = index_of_extreme(Op::Max, abs(slice(rest, 2, 0, 1)), 1, true, Tie::First);
  const Value pivot_row = take_along(rest, broadcast_to(chosen, with_extent(shape, 1, 1)), 1);
  const Value pivot = slice(pivot_row, 2, 0, 1);
  const Value swapped =
      where(equal(iota(rest.graph(), {shape[1], 1}, 0), chosen), slice(rest, 1, 0, 1), rest);
  const Value factors = where(equal(pivot, 0), 0, slice(swapped, 2, 0, 1) / pivot);
  return {
      product * where(equal(chosen, 0), pivot, -pivot),
      pad(swapped - factors * pivot_row, {0, -1, -1}, {0, 1, 1}, Scalar::real(rest.dtype(), 0))};
}

Value determinant(const Node& node) {
  const Value x = node.float_input(0);
  require_rank_at_least(x, 2, "input");
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  const Sym order = x.shape().back();
  const Value square = shaped_as(x, joined(batch, {order, order}), "input");
  Values state{generate(node.graph(), {product(batch), 1, 1}, Scalar::real(x.dtype(), 1)),
               reshape(square, {product(batch), order, order})};
  if (order.is_constant() && order.value() <= kMaxUnrolledOrder) {
    for (int step = 0; step < order.value(); ++step) state = eliminate(state[0], state[1]);
  } else {
    state = repeat(node.graph(), order, state, [](Turn& turn) -> Next {
              return {eliminate(turn.carried[0], turn.carried[1])};
            }).carried;
  }
  return reshape(state[0], batch);
}

}  // namespace

Family determinant_operators() { return {{"Det", determinant}}; }

}  // namespace ferrule::onnx
