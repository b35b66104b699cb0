#include "loops/lower.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "support/dot_product.hpp"
#include "support/overloaded.hpp"

namespace ferrule {
namespace {

bool are_counting(const Array& weights) {
  if (weights.dtype() != DType::F32) return false;
  const std::span values = weights.elements<float>();
  return std::ranges::all_of(values, [](float value) { return value == std::trunc(value); }) ||
         std::ranges::all_of(values, [&](float value) { return value == values.front(); });
}

bool are_small(const Array& weights) {
  return weights.dtype() == DType::I8 &&
         std::ranges::all_of(weights.elements<int8_t>(),
                             [](int8_t weight) { return std::abs(weight) <= kSmallWeight; });
}

/// A schedule may take a guarded product for a convolution's, and pad just one factor with zeros.
/// That would be wrong beside an infinity in a factor that is broadcast into the padding.
Expr guarded_term(Op op, const std::vector<Sym>& guards, const Expr& term, const Indices& leaves) {
  const Scalar identity = identity_of(op, term.dtype());
  if (const auto* inner = term.as<expr::Guard>();
      inner != nullptr && term.argument(0).is(Op::Mul) && term.argument(1) == identity)
    return guarded_term(op, joined(guards, inner->conditions), term.argument(0), leaves);
  const auto is_one_sided = [&](const Sym& leaf) {
    return Access{{}, guards}.depends_on(leaf) &&
           depends_on(term.argument(0), leaf) != depends_on(term.argument(1), leaf);
  };
  if (op != Op::Add || !term.is(Op::Mul) || std::ranges::none_of(leaves, is_one_sided))
    return guard(guards, term, identity);
  return guard(guards, term.argument(0), identity) * guard(guards, term.argument(1), identity);
}

class Lowering {
 public:
  Lowering(const Graph& graph, const Fusion& fusion) : graph_(graph), fusion_(fusion) {}

  LoweredGroup run(const std::vector<NodeId>& outputs) {
    for (const NodeId output : outputs) define_output(output);
    result_.kernel.sizes = static_cast<int>(result_.sizes.size());
    std::set<std::string> seen;
    for (const NodeId id : members_) {
      for (const std::string& source : graph_[id].sources) {
        if (seen.insert(source).second) result_.sources.push_back(source);
      }
    }
    return std::move(result_);
  }

 private:
  /// A node in terms of the kernel's own sizes.
  const Node& node_at(NodeId id) {
    if (const auto found = renamed_.find(id); found != renamed_.end()) return found->second;
    const auto rename = [&](const Atom& leaf) -> std::optional<Sym> {
      if (leaf.kind != Atom::Kind::Size) return std::nullopt;
      std::vector<Sym>& sizes = result_.sizes;
      const Sym size = Sym::size(leaf.name, leaf.number);
      const auto number = static_cast<int>(std::ranges::find(sizes, size) - sizes.begin());
      if (number == sizes.size()) sizes.push_back(size);
      return kernel_size(number);
    };
    return renamed_.emplace(id, substitute(graph_[id], rename)).first->second;
  }

  int add_buffer(NodeId id, Buffer::Role role) {
    result_.nodes.push_back(id);
    return result_.kernel.add_buffer(role, node_at(id).type);
  }

  void define_output(NodeId id) {
    const Node& node = node_at(id);
    std::vector<Stage> slices;
    if (const auto* concat = node.as<Concat>()) {
      members_.insert(id);
      Sym offset = 0;
      for (const NodeId part : node.operands) {
        const Shape& shape = node_at(part).type.shape;
        Indices position = axes_of(shape);
        position[concat->axis] += offset;
        offset += shape[concat->axis];
        slices.push_back({0, shape, position, element(part, axes_of(shape))});
      }
    } else if (const auto* overwrite = node.as<Overwrite>()) {
      members_.insert(id);
      const Shape& shape = node_at(node.operands[1]).type.shape;
      slices.push_back({0, shape, overwrite->position, element(node.operands[1], axes_of(shape))});
    } else if (is_sequential(node)) {
      members_.insert(id);
      Node& sequential = result_.kernel.sequential.emplace(node);
      for (int& operand : sequential.operands) operand = read(operand, {}).as<expr::Read>()->buffer;
    } else {
      const Indices axes = axes_of(node.type.shape);
      slices.push_back({0, node.type.shape, axes, definition(id, axes)});
    }
    const int buffer = buffers_[id] = add_buffer(id, Buffer::Role::Output);
    for (Stage& slice : slices) {
      slice.buffer = buffer;
      result_.kernel.stages.push_back(std::move(slice));
    }
  }

  /// Reads a node from a buffer: an argument if it is stored, and otherwise a stage of its own.
  Expr read(NodeId id, const Indices& indices) {
    if (!buffers_.contains(id)) {
      const Node& node = node_at(id);
      if (fusion_.placements[id] == Placement::Stored) {
        buffers_[id] =
            add_buffer(id, node.is<Constant>() ? Buffer::Role::Weight : Buffer::Role::Input);
      } else {
        const Expr value = definition(id, axes_of(node.type.shape));
        buffers_[id] =
            result_.kernel.add_local(result_.kernel.stages.size(), node.type.shape, value);
        result_.nodes.push_back(id);
      }
    }
    return result_.kernel.read(buffers_[id], indices);
  }

  /// A node's element as its users see it. Users that ask for the same one share its expression.
  Expr element(NodeId id, const Indices& indices) {
    auto& known = elements_[id];
    const auto found = std::ranges::find(known, indices, &std::pair<Indices, Expr>::first);
    if (found != known.end()) return found->second;
    const bool inlined = fusion_.placements[id] == Placement::Inline;
    return known.emplace_back(indices, inlined ? definition(id, indices) : read(id, indices))
        .second;
  }

  /// Extends `point` with a fresh variable for each extent.
  Indices with_variables(Indices point, const Shape& extents) {
    for (const Sym& extent : extents) point.push_back(Sym::variable("r", variables_++, extent));
    return point;
  }

  static Expr reduction(Op op, const Indices& point, size_t rank, const Expr& term) {
    Indices variables(point.begin() + static_cast<ptrdiff_t>(rank), point.end());
    std::erase(variables, Sym(0));
    return {term.dtype(), expr::Reduction{op, std::move(variables)}, {term}};
  }

  Expr define_gather(const Node& node, const Gather& gather, const Indices& point) {
    const Shape& shape = node_at(node.operands[0]).type.shape;
    Indices indices;
    for (const std::optional<Sym>& index : gather.indices) {
      indices.push_back(index ? substitute(*index, axes_to(point))
                              : Sym::variable("g", variables_++, shape[indices.size()]));
    }
    Expr value = element(node.operands[0], indices);
    size_t pick = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (gather.indices[axis]) continue;
      const Expr index = cast(element(node.operands[pick++], point), DType::I64);
      const Expr wrapped =
          select(less(index, index.like(0)), index + Expr::index(shape[axis]), index);
      const std::string complaint = index_complaint(node.sources, shape[axis]);
      value = Expr(value.dtype(), expr::Lookup{indices[axis], shape[axis], complaint},
                   {wrapped, value});
    }
    return value;
  }

  Expr define_concat(const Node& node, int axis, const Indices& point) {
    Expr value = Scalar::integer(node.type.dtype, 0);
    Indices inside = point;
    for (const NodeId part : node.operands) {
      const Sym& extent = node_at(part).type.shape[axis];
      value = guard({inside[axis], extent - 1 - inside[axis]}, element(part, inside), value);
      inside[axis] += -extent;
    }
    return value;
  }

  /// What a primitive computes at `point`, in terms of its operands' elements.
  Expr definition(NodeId id, const Indices& point) {
    const Node& node = node_at(id);
    const DType dtype = node.type.dtype;
    if (!node.is<View>() || fusion_.placements[id] == Placement::Stored) members_.insert(id);
    return match(
        node.primitive,
        [&](const Map& map) {
          return transform(substitute(map.body, axes_to(point)), [&](const Expr& part) {
            const auto* operand = part.as<expr::Operand>();
            return operand != nullptr ? element(node.operands[operand->position], point) : part;
          });
        },
        [&](const View& view) {
          const Access access = view.access.substituted(axes_to(point));
          return guard(access.guards, element(node.operands[0], access.indices), view.fill);
        },
        [&](const Reduce& reduce) {
          const Indices domain = with_variables(point, reduce.extents);
          const Access access = reduce.access.substituted(axes_to(domain));
          const Expr term = guarded_term(reduce.op, access.guards,
                                         element(node.operands[0], access.indices), domain);
          return reduction(reduce.op, domain, point.size(), term);
        },
        [&](const Contract& contract) {
          // Factors are read many times over, so each has a buffer until a schedule says otherwise.
          const Indices domain = with_variables(point, contract.extents);
          const Access left = contract.left.substituted(axes_to(domain));
          const Access right = contract.right.substituted(axes_to(domain));
          const Expr a = cast(read(node.operands[0], left.indices), dtype);
          const Expr b = cast(read(node.operands[1], right.indices), dtype);
          if (const auto* weights = graph_[node.operands[1]].as<Constant>(); weights != nullptr) {
            Buffer& buffer = result_.kernel.buffers[buffers_[node.operands[1]]];
            if (slides(contract.left, node)) buffer.is_counting = are_counting(weights->value);
            buffer.is_small = are_small(weights->value);
          }
          const Expr term =
              guard(joined(left.guards, right.guards), a * b, identity_of(Op::Add, dtype));
          return reduction(Op::Add, domain, point.size(), term);
        },
        [&](const Concat& concat) { return define_concat(node, concat.axis, point); },
        [&](const Gather& gather) { return define_gather(node, gather, point); },
        [&](const auto&) -> Expr { bug("%{} has no expression of its own", id); });
  }

  const Graph& graph_;
  const Fusion& fusion_;
  LoweredGroup result_;
  std::map<NodeId, Node> renamed_;
  std::set<NodeId> members_;
  std::map<NodeId, int> buffers_;
  std::map<NodeId, std::vector<std::pair<Indices, Expr>>> elements_;
  int variables_ = 0;
};

}  // namespace

LoweredGroup lower(const Graph& graph, const Fusion& fusion, const std::vector<NodeId>& outputs) {
  return Lowering(graph, fusion).run(outputs);
}

NodeId storage_of(const Graph& graph, NodeId id) {
  while (is_reshape(graph, id)) id = graph[id].operands[0];
  return id;
}

}  // namespace ferrule
