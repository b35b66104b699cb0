// Every node is rebuilt over its axes in memory order, without those of extent 1, and is then
// viewed in the order that its users expect. A user sees that view and undoes it, so orders spread
// forwards through the graph and the views between compose to nothing.
#include <algorithm>
#include <cmath>

#include "passes/decoded_weights.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "support/overloaded.hpp"

namespace ferrule {
namespace {

/// The tensor whose memory `x` occupies.
Value storage_of(Value x) { return x.node().is<View>() ? x.operand(0) : x; }

/// Whether `x` is a constant, or a few steps from constants, as decoded weights are.
bool is_constant(Value x, int steps = kMaxDecodingSteps) {
  const Node& node = x.node();
  if (node.operands.empty()) return !node.is<Input>();
  return steps > 0 && (node.is<View>() || node.is<Map>()) && is_constant(x.operand(0), steps - 1) &&
         std::ranges::all_of(node.operands.begin() + 1, node.operands.end(), [&](NodeId other) {
           return is_constant({x.graph(), other}, std::min(steps - 1, 2));
         });
}

/// Where the element of `x` at `indices` lies in that memory.
Sym position_of(Value x, const Indices& indices) {
  const auto* view = x.node().as<View>();
  if (view == nullptr) return flatten(indices, x.shape());
  return flatten(substitute(view->access.indices, axes_to(indices)), x.operand(0).shape());
}

/// The usual step of `position` along an axis. Unlike a stride, it exists for any index map.
double usual_stride(const Sym& position, int axis, const Sym& extent) {
  const int64_t last = estimate(extent) - 1;
  const auto at = [&](int64_t index) {
    return estimate(substitute(position, [&](const Atom& leaf) {
      return leaf.is_index() ? std::optional<Sym>(leaf.number == axis ? index : 0) : std::nullopt;
    }));
  };
  const double mean = std::abs(static_cast<double>(at(last) - at(0))) /
                      static_cast<double>(std::max<int64_t>(last, 1));
  // An axis that joins several, such as attention's heads, moves as its innermost part does.
  const double first = last > 0 ? std::abs(static_cast<double>(at(1) - at(0))) : 0;
  return first > 0 ? std::min(first, mean) : mean;
}

/// The axes of `shape` longer than 1, from the one that moves `position` most to the one that moves
/// it least. Those that don't move it come first. The axes are numbered from `first`.
std::vector<int> memory_order(const Sym& position, const Shape& shape, int first = 0) {
  std::vector<int> order;
  std::vector<double> strides;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const double stride = usual_stride(position, first + axis, shape[axis]);
    strides.push_back(stride == 0 ? HUGE_VAL : stride);
    if (shape[axis] != 1) order.push_back(axis);
  }
  std::ranges::sort(order, {}, [&](int axis) { return std::pair(-strides[axis], axis); });
  return order;
}

AxisChoice layout_of(Value x) {
  return {x.shape(), memory_order(position_of(x, axes_of(x.shape())), x.shape())};
}

/// The same, but the axes along which `x` is broadcast keep their places.
AxisChoice layout_following(Value x) {
  const Sym position = position_of(x, axes_of(x.shape()));
  const auto is_broadcast = [&](int axis) {
    return !depends_on(position, Sym::axis(axis, x.extent(axis)));
  };
  std::vector<int> moving = memory_order(position, x.shape());
  std::vector<int> order = moving;
  std::ranges::sort(order);
  std::erase_if(moving, is_broadcast);
  auto next = moving.begin();
  for (int& axis : order) axis = is_broadcast(axis) ? axis : *next++;
  return {x.shape(), order};
}

/// The indices of a reduction's whole domain, in terms of newly chosen axes.
Indices reordered_domain(const AxisChoice& outer, const AxisChoice& inner) {
  const Indices renumbered = axes_of(inner.shape, static_cast<int>(outer.shape.size()));
  return joined(outer.indices, substitute(inner.indices, axes_to(renumbered)));
}

/// `x` with its axes in memory order, and the access that reads the same elements from that.
std::pair<Value, Access> in_memory_order(Value x, const Access& access) {
  const AxisChoice layout = layout_of(x);
  return {composed_view(x, layout.shape, layout.indices),
          {select_items(access.indices, layout.axes), access.guards}};
}

/// The operand that a map follows: the last one computed of those that are not broadcast. It is the
/// one whose kernel the map can join.
std::optional<Value> leader_of(const std::vector<Value>& operands) {
  const auto rank = [](Value x) {
    const bool whole = estimate(product(storage_of(x).shape())) >= estimate(product(x.shape()));
    return std::tuple(whole, !is_constant(x), storage_of(x).id());
  };
  if (operands.empty()) return std::nullopt;
  return *std::ranges::max_element(operands, {}, rank);
}

Value lay_out_map(const Rewrite& step, const Map& map) {
  const std::optional<Value> leader = leader_of(step.operands);
  if (!leader) return step.keep();
  const AxisChoice layout = layout_following(*leader);

  // If the leader is also reshaped, the map moves above the reshape, to be an epilogue of what is
  // there; but not if another operand could then no longer be loaded a vector at a time.
  const Value ordered = composed_view(*leader, layout.shape, layout.indices);
  if (is_reshape(step.graph, ordered.id()) && ordered.operand(0).rank() > 0) {
    const Shape& shape = ordered.operand(0).shape();
    const Indices axes = axes_of(shape);
    const Indices indices =
        substitute(layout.indices, axes_to(unflatten(flatten(axes, shape), layout.shape)));
    const auto is_regular = [&](Value x) {
      return stride_along(position_of(x, indices), axes.back()).has_value();
    };
    if (std::ranges::all_of(step.operands, is_regular)) {
      const Value result = reindexed_map(step.graph, map, step.operands, shape, indices);
      return layout.restore(
          composed_view(result, layout.shape, ordered.node().as<View>()->access.indices));
    }
  }
  return layout.restore(
      reindexed_map(step.graph, map, step.operands, layout.shape, layout.indices));
}

Value lay_out_concat(const Rewrite& step, const Concat& rule) {
  const auto rank = [&](Value x) {
    return std::pair(!is_constant(x), estimate(x.extent(rule.axis)));
  };
  std::vector<int> order = layout_of(*std::ranges::max_element(step.operands, {}, rank)).axes;
  if (std::ranges::count(order, rule.axis) == 0) order.insert(order.begin(), rule.axis);

  std::vector<Value> parts;
  for (const Value part : step.operands) {
    const AxisChoice layout(part.shape(), order);
    parts.push_back(composed_view(part, layout.shape, layout.indices));
  }
  const auto axis = static_cast<int>(std::ranges::find(order, rule.axis) - order.begin());
  return AxisChoice(step.node.type.shape, order).restore(concat(parts, axis));
}

Value lay_out_reduce(const Rewrite& step, const Reduce& rule) {
  const Shape& shape = step.node.type.shape;
  const Sym position = position_of(step.operands[0], rule.access.indices);
  const AxisChoice outer(shape, memory_order(position, shape));
  const AxisChoice inner(rule.extents,
                         memory_order(position, rule.extents, static_cast<int>(shape.size())));
  const auto [x, access] = in_memory_order(
      step.operands[0], rule.access.substituted(axes_to(reordered_domain(outer, inner))));
  return outer.restore(reduce(x, outer.shape, {rule.op, inner.shape, access}));
}

/// The axes of a contraction's result, by which operands vary along them.
struct AxisRoles {
  std::vector<int> rows;     ///< The left operand only.
  std::vector<int> shared;   ///< Both: a batch of matrices, or a convolution's groups.
  std::vector<int> columns;  ///< The right operand only.

  AxisRoles(const Contract& rule, const Shape& shape, const std::vector<int>& order) {
    for (const int axis : order) {
      const Sym index = Sym::axis(axis, shape[axis]);
      if (!rule.right.depends_on(index)) {
        rows.push_back(axis);
      } else {
        (rule.left.depends_on(index) ? shared : columns).push_back(axis);
      }
    }
  }
};

Value lay_out_contract(const Rewrite& step, Contract rule) {
  const Shape& shape = step.node.type.shape;
  Value left = step.operands[0];
  Value right = step.operands[1];
  // Vectors run along the right operand, so weights belong there, where they can be packed once.
  if (is_constant(left) && !is_constant(right) && rule.left.guards.empty()) {
    std::swap(left, right);
    std::swap(rule.left, rule.right);
  }

  const Sym position = position_of(left, rule.left.indices);
  AxisRoles roles(rule, shape, memory_order(position, shape));
  std::ranges::sort(roles.columns, {},
                    [&](int axis) { return std::pair(estimate(shape[axis]), axis); });
  // Groups are part of the channels, and stay beside them. A batch of matrices stays outermost.
  const bool is_batch = !is_constant(right) && rule.left.guards.empty();
  const AxisChoice outer(
      shape, joined(is_batch ? joined(roles.shared, roles.rows) : joined(roles.rows, roles.shared),
                    roles.columns));
  const AxisChoice inner(rule.extents,
                         memory_order(position, rule.extents, static_cast<int>(shape.size())));

  const Indices domain = reordered_domain(outer, inner);
  const auto [a, a_access] = in_memory_order(left, rule.left.substituted(axes_to(domain)));
  const Access b_access = rule.right.substituted(axes_to(domain));
  return outer.restore(step.graph.add(Contract{inner.shape, a_access, b_access}, {a, right},
                                      {step.node.type.dtype, outer.shape}));
}

Value lay_out_gather(const Rewrite& step, Gather rule) {
  const Shape& shape = step.node.type.shape;
  // A picked index is taken to grow along the axes on which it depends.
  Indices typical;
  size_t pick = 1;
  for (const std::optional<Sym>& index : rule.indices) {
    Sym& value = typical.emplace_back(index.value_or(0));
    if (index) continue;
    const Sym position = position_of(step.operands[pick++], axes_of(shape));
    for (const Sym& axis : axes_of(shape)) value += depends_on(position, axis) ? axis : 0;
  }
  const AxisChoice layout(shape, memory_order(position_of(step.operands[0], typical), shape));

  std::vector<Value> picks(step.operands.begin() + 1, step.operands.end());
  for (Value& indices : picks) indices = composed_view(indices, layout.shape, layout.indices);
  for (std::optional<Sym>& index : rule.indices) {
    if (index) index = substitute(*index, axes_to(layout.indices));
  }
  return layout.restore(gather(step.operands[0], picks, layout.shape, std::move(rule)));
}

Value lay_out(const Rewrite& step) {
  return match(
      step.node.primitive, [&](const Map& map) { return lay_out_map(step, map); },
      [&](const View& view) {
        return composed_view(step.operands[0], step.node.type.shape, view.access, view.fill);
      },
      [&](const Concat& concat) { return lay_out_concat(step, concat); },
      [&](const Reduce& reduce) { return lay_out_reduce(step, reduce); },
      [&](const Contract& contract) { return lay_out_contract(step, contract); },
      [&](const Gather& gather) { return lay_out_gather(step, gather); },
      [&](const auto&) { return step.keep(); });
}

}  // namespace

Graph choose_layouts(const Graph& graph) { return rewrite(graph, lay_out); }

}  // namespace ferrule
