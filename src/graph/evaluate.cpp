#include "graph/evaluate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "graph/access_walker.hpp"

namespace ferrule {
namespace {

using Operands = std::span<const Array>;

/// The type in which a reduction's running value is kept.
DType wide_type(DType dtype) { return is_float(dtype) ? DType::F64 : dtype; }

Scalar convert(Scalar value, DType dtype) {
  return value.dtype() == dtype ? value : apply(Op::Cast, dtype, {&value, 1});
}

void fill(const auto& /*leaf*/, Operands /*operands*/, Array& /*result*/) {
  bug("the evaluator does not compute this primitive");
}

void fill(const Map& map, Operands operands, Array& result) {
  struct Step {
    Expr node;
    std::vector<size_t> arguments;
    std::optional<RowValues> index;
    std::span<const int64_t> row;
    Scalar value;
  };
  std::vector<Step> steps;
  std::unordered_map<const void*, size_t> step_of;
  for_each_node(map.body, [&](const Expr& node) {
    step_of[node.identity()] = steps.size();
    Step& step = steps.emplace_back(Step{node});
    for (const Expr& argument : node.arguments())
      step.arguments.push_back(step_of.at(argument.identity()));
    if (const auto* index = node.as<expr::Index>())
      step.index.emplace(index->value, result.shape());
    if (const auto* literal = node.as<Scalar>()) step.value = *literal;
  });

  int64_t position = 0;
  for_each_row(result.shape(), [&](Extents& point) {
    for (Step& step : steps) {
      if (step.index) step.row = step.index->at(point);
    }
    for (int64_t i = 0; i < row_length(result.shape()); ++i, ++position) {
      for (Step& step : steps) {
        if (step.index) {
          step.value = Scalar::integer(DType::I64, step.row[i]);
        } else if (const auto* operand = step.node.as<expr::Operand>()) {
          step.value = element(operands[operand->position], position);
        } else if (const Op* op = step.node.as<Op>()) {
          std::array<Scalar, 3> values;
          for (size_t k = 0; k < step.arguments.size(); ++k)
            values.at(k) = steps[step.arguments[k]].value;
          step.value = apply(*op, step.node.dtype(), {values.data(), step.arguments.size()});
        }
      }
      set_element(result, position, steps.back().value);
    }
  });
}

void fill(const View& view, Operands operands, Array& result) {
  AccessWalker walker(view.access, operands[0].shape(), result.shape());
  const Array filler(result.dtype(), {});
  set_element(filler, 0, view.fill);
  dispatch(result.dtype(), [&]<class T>(T) {
    const std::span<T> source = operands[0].elements<T>();
    const T outside = filler.elements<T>()[0];
    T* next = result.elements<T>().data();
    for_each_row(result.shape(), [&](Extents& point) {
      for (const int64_t position : walker.at(point))
        *next++ = position == kNoElement ? outside : source[position];
    });
  });
}

void fill(const Concat& concat, Operands operands, Array& result) {
  const int64_t slabs = element_count(std::span(result.shape()).first(concat.axis));
  std::byte* next = result.bytes().data();
  for (int64_t slab = 0; slab < slabs; ++slab) {
    for (const Array& part : operands) {
      const size_t length = part.bytes().size() / slabs;
      next = std::copy_n(part.bytes().data() + slab * length, length, next);
    }
  }
}

/// Reduces with `op` the terms that `term(positions)` gives, one position for each access.
template <size_t Count>
void accumulate(Op op, const Shape& extents, const std::array<Access, Count>& accesses,
                Operands operands, const Array& result, const auto& term) {
  // A last axis of 1 keeps a row within one element of the result, even if nothing is reduced.
  const Extents domain = joined(result.shape(), extents.empty() ? Extents{1} : extents_of(extents));
  const int64_t terms = product(extents).value();
  const DType wide = wide_type(result.dtype());
  if (terms == 0) {
    for (int64_t i = 0; i < result.size(); ++i)
      set_element(result, i, identity_of(op, result.dtype()));
    return;
  }
  std::vector<AccessWalker> walkers;
  for (size_t k = 0; k < Count; ++k) walkers.emplace_back(accesses[k], operands[k].shape(), domain);

  int64_t done = 0;
  Scalar total = identity_of(op, wide);
  for_each_row(domain, [&](Extents& point) {
    std::array<std::span<const int64_t>, Count> rows;
    for (size_t k = 0; k < Count; ++k) rows[k] = walkers[k].at(point);
    for (int64_t i = 0; i < domain.back(); ++i) {
      if (std::ranges::any_of(rows, [i](const auto& row) { return row[i] == kNoElement; }))
        continue;
      std::array<Scalar, Count> factors;
      for (size_t k = 0; k < Count; ++k)
        factors[k] = convert(element(operands[k], rows[k][i]), wide);
      total = apply(op, wide, std::array{total, term(factors)});
    }
    done += domain.back();
    if (done % terms == 0) {
      set_element(result, done / terms - 1,
                  convert(std::exchange(total, identity_of(op, wide)), result.dtype()));
    }
  });
}

void fill(const Reduce& reduce, Operands operands, Array& result) {
  accumulate<1>(reduce.op, reduce.extents, {reduce.access}, operands, result,
                [](const auto& factors) { return factors[0]; });
}

void fill(const Contract& contract, Operands operands, Array& result) {
  accumulate<2>(Op::Add, contract.extents, {contract.left, contract.right}, operands, result,
                [](const auto& factors) { return apply(Op::Mul, factors[0].dtype(), factors); });
}

/// Gives `visit` each point of `domain` and the element of `data` that it picks, both by their
/// row-major positions.
void for_each_pick(const std::vector<std::optional<Sym>>& indices, Operands picks,
                   const Extents& domain, const Extents& data, const auto& visit) {
  const auto picked = [](const Array& pick, const Extents& point) {
    int64_t position = 0;
    for (size_t axis = 0; axis < point.size(); ++axis) {
      if (pick.shape()[axis] != 1) position = position * pick.shape()[axis] + point[axis];
    }
    return element(pick, position).as_integer();
  };
  int64_t position = 0;
  for_each_row(domain, [&](const Extents& start) {
    Extents point = start;
    for (int64_t i = 0; i < row_length(domain); ++i) {
      if (!point.empty()) point.back() = i;
      int64_t place = 0;
      size_t pick = 0;
      for (size_t axis = 0; axis < indices.size(); ++axis) {
        const int64_t extent = data[axis];
        const std::optional<Sym>& known = indices[axis];
        const int64_t index = known ? evaluate(*known, point) : picked(picks[pick++], point);
        if (index < -extent || index >= extent)
          fail("the index {} is out of range for an axis of {} elements", index, extent);
        place = place * extent + (index < 0 ? index + extent : index);
      }
      visit(position++, place);
    }
  });
}

void fill(const Gather& gather, Operands operands, Array& result) {
  for_each_pick(gather.indices, operands.subspan(1), result.shape(), operands[0].shape(),
                [&](int64_t position, int64_t place) {
                  set_element(result, position, element(operands[0], place));
                });
}

void fill(const Scatter& scatter, Operands operands, Array& result) {
  std::ranges::copy(operands[0].bytes(), result.bytes().begin());
  const Array& updates = operands[1];
  if (updates.size() == 0) return;
  for_each_pick(scatter.indices, operands.subspan(2), updates.shape(), result.shape(),
                [&](int64_t position, int64_t place) {
                  const std::array pair{element(result, place), element(updates, position)};
                  const std::optional<Op> op = scatter.combine;
                  set_element(result, place, op ? apply(*op, result.dtype(), pair) : pair[1]);
                });
}

void fill(const Scan& scan, Operands operands, Array& result) {
  const DType wide = wide_type(result.dtype());
  const int64_t stride = element_count(std::span(result.shape()).subspan(scan.axis + 1));
  std::vector<Scalar> totals;
  for (int64_t i = 0; i < result.size(); ++i) {
    if (i % (stride * result.shape()[scan.axis]) == 0)
      totals.assign(stride, identity_of(scan.op, wide));
    Scalar& total = totals[i % stride];
    total = apply(scan.op, wide, std::array{total, convert(element(operands[0], i), wide)});
    set_element(result, i, convert(total, result.dtype()));
  }
}

void fill(const Sort& sort, Operands operands, Array& result) {
  const int64_t length = operands[0].shape().back();
  const int64_t wanted = result.shape().back();
  const auto is_below = [](Scalar a, Scalar b) {
    return std::isnan(b.as_real())
               ? !std::isnan(a.as_real())
               : apply(Op::Less, DType::Bool, std::array{a, b}).as_integer() != 0;
  };
  std::vector<int64_t> order(length);
  for (int64_t row = 0; row < result.size() / wanted; ++row) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int64_t i, int64_t j) {
      Scalar a = element(operands[0], row * length + i);
      Scalar b = element(operands[0], row * length + j);
      if (sort.descending) std::swap(a, b);
      return is_below(a, b) || (i < j && !is_below(b, a));
    });
    std::copy_n(order.begin(), wanted, result.elements<int64_t>().begin() + row * wanted);
  }
}

}  // namespace

std::optional<int64_t> evaluation_steps(const Node& node) {
  if (is_control(node) || is_external(node) || node.is<Offer>() || node.is<Overwrite>())
    return std::nullopt;
  bool has_size = false;
  substitute(node, [&](const Atom& leaf) {
    has_size = has_size || leaf.kind == Atom::Kind::Size;
    return std::nullopt;
  });
  if (has_size) return std::nullopt;
  // An empty reduction still writes each element of its result.
  return std::max(product(domain_of(node)).value(), product(node.type.shape).value());
}

Array evaluate(const Node& node, Operands operands) {
  if (const auto* constant = node.as<Constant>()) return constant->value;
  Array result(node.type.dtype, extents_of(node.type.shape));
  if (result.size() > 0)
    std::visit([&](const auto& primitive) { fill(primitive, operands, result); }, node.primitive);
  return result;
}

std::optional<int64_t> constant_source_size(const Graph& graph, NodeId id,
                                            std::span<const std::optional<int64_t>> earlier) {
  constexpr int64_t kFreeSteps = 1 << 22;
  const Node& node = graph[id];
  if (node.is<Input>() || !node.type.is_tensor()) return std::nullopt;
  int64_t size = node.is<Constant>() ? node.as<Constant>()->value.size() : 0;
  for (NodeId operand : node.operands) {
    // A broadcast may be too large for its own source, but is no larger than the map that reads it.
    if (node.is<Map>() && graph[operand].is<View>() && evaluation_steps(graph[operand]))
      operand = graph[operand].operands[0];
    if (!earlier[operand]) return std::nullopt;
    size = std::max(size, *earlier[operand]);
  }
  const std::optional<int64_t> steps = evaluation_steps(node);
  if (!steps || *steps > std::max(kFreeSteps, size * kStepsPerSourceElement)) return std::nullopt;
  return size;
}

Array evaluate_constant(const Graph& graph, NodeId id, std::span<const Array> operands) {
  try {
    if (is_reshape(graph, id)) return operands[0].reshaped(extents_of(graph[id].type.shape));
    return evaluate(graph[id], operands);
  } catch (const Error& error) {
    fail("{}: {}", describe_sources(graph[id].sources), error.what());
  }
}

std::vector<Array> evaluate(const Graph& graph, Operands inputs) {
  FERRULE_ASSERT(inputs.size() == graph.inputs().size());
  std::unordered_map<NodeId, Array> values;
  for (size_t i = 0; i < inputs.size(); ++i) values.emplace(graph.inputs()[i], inputs[i]);

  const std::vector<bool> live = live_nodes(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id] || graph[id].is<Input>()) continue;
    std::vector<Array> operands;
    for (const NodeId operand : graph[id].operands) operands.push_back(values.at(operand));
    values.emplace(id, evaluate(graph[id], operands));
  }

  std::vector<Array> outputs;
  for (const Graph::Output& output : graph.outputs()) outputs.push_back(values.at(output.node));
  return outputs;
}

}  // namespace ferrule
