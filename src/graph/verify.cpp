#include "graph/verify.hpp"

#include <algorithm>

#include "support/scoped_map.hpp"

namespace ferrule {
namespace {

using Sizes = ScopedSet<Sym, SymLess>;

void verify_region(const Graph& graph, Sizes defined);

class NodeVerifier {
 public:
  NodeVerifier(const Graph& graph, NodeId id, Sizes& defined)
      : graph_(graph), id_(id), node_(graph[id]), defined_(defined) {}

  void run() const {
    for (const NodeId operand : node_.operands)
      require(operand >= 0 && operand < id_, "operands come before their users");
    const bool is_opaque = node_.is<Input>() || is_control(node_);
    for (size_t i = 0; !is_opaque && i < node_.operands.size(); ++i)
      require(operand(i).is_tensor(), "kernels read only tensors");
    for (const Sym& extent : shape()) {
      if (is_opaque && !node_.is<Allocate>() && node_.type.is_tensor() && is_size(extent))
        defined_.insert(extent);
      check_indices(extent, {});
    }
    std::visit([&](const auto& primitive) { check(primitive); }, node_.primitive);
  }

 private:
  void require(bool condition, std::string_view rule) const {
    if (!condition)
      bug("%{} ({}) breaks the rule that {}", id_, describe_sources(node_.sources), rule);
  }

  const Shape& shape() const { return node_.type.shape; }
  const TensorType& operand(size_t position) const { return graph_[node_.operands[position]].type; }

  void require_operands(size_t count) const {
    require(node_.operands.size() == count, "a primitive has its number of operands");
  }
  void require_same_dtype(size_t position) const {
    require(operand(position).dtype == node_.type.dtype,
            "only maps and contractions change the element type");
  }

  void check_indices(const Sym& value, const Shape& domain) const {
    const bool strays = any_leaf(value, [&](const Atom& leaf) {
      if (leaf.kind == Atom::Kind::Size)
        return !defined_.contains(Sym::size(leaf.name, leaf.number));
      return leaf.kind != Atom::Kind::Axis || leaf.number >= domain.size() ||
             leaf.extent() != domain[leaf.number];
    });
    require(!strays, "sizes are defined, and indices are axes of the node's own domain");
  }

  void check_access(const Access& access, size_t position, const Shape& domain) const {
    const Shape& source = operand(position).shape;
    require(access.indices.size() == source.size(), "an access has an index for each axis");
    for (const Sym& value : joined(access.indices, access.guards)) check_indices(value, domain);
    if (!access.guards.empty() || is_empty(domain)) return;
    for (size_t axis = 0; axis < source.size(); ++axis) {
      const Sym& index = access.indices[axis];
      require(index.highest() >= 0 && index.lowest() < source[axis].highest(),
              "an access without guards is in range");
    }
  }

  void check(const Input& /*input*/) const { require_operands(0); }

  void check(const Constant& constant) const {
    require_operands(0);
    require(node_.type == TensorType{constant.value.dtype(), shape_of(constant.value.shape())},
            "a constant has its value's type");
  }

  void check(const Map& map) const {
    require(map.body.dtype() == node_.type.dtype, "a map has its body's type");
    for (size_t i = 0; i < node_.operands.size(); ++i)
      require(operand(i).shape == shape(), "a map's operands have its shape");
    for_each_node(map.body, [&](const Expr& part) {
      if (const auto* index = part.as<expr::Index>()) {
        check_indices(index->value, shape());
      } else if (const auto* read = part.as<expr::Operand>()) {
        require(
            read->position < node_.operands.size() && operand(read->position).dtype == part.dtype(),
            "a map reads its own operands");
      } else {
        require(part.as<Scalar>() != nullptr || part.as<Op>() != nullptr,
                "a map is not yet lowered");
      }
    });
  }

  void check(const View& view) const {
    require_operands(1);
    require_same_dtype(0);
    require(view.fill.dtype() == node_.type.dtype, "a view's fill has its type");
    check_access(view.access, 0, shape());
  }

  void check(const Concat& concat) const {
    require(concat.axis >= 0 && concat.axis < shape().size(),
            "a concatenation is along one of its axes");
    Sym total = 0;
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      require_same_dtype(i);
      Shape part = operand(i).shape;
      require(part.size() == shape().size(), "joined tensors have one rank");
      total += std::exchange(part[concat.axis], shape()[concat.axis]);
      require(part == shape(), "joined tensors agree on the other axes");
    }
    require(total == shape()[concat.axis], "a concatenation is as long as its parts");
  }

  void check(const Reduce& reduce) const {
    require_operands(1);
    require_same_dtype(0);
    require(reduce.op == Op::Add || reduce.op == Op::Mul || reduce.op == Op::Min ||
                reduce.op == Op::Max,
            "a reduction is associative");
    check_access(reduce.access, 0, joined(shape(), reduce.extents));
  }

  void check(const Contract& contract) const {
    require_operands(2);
    check_access(contract.left, 0, joined(shape(), contract.extents));
    check_access(contract.right, 1, joined(shape(), contract.extents));
  }

  /// The picks are the operands from `first` on.
  void check_picks(const std::vector<std::optional<Sym>>& indices, size_t first,
                   const Shape& domain) const {
    require_operands(first +
                     std::ranges::count_if(indices, [](const auto& index) { return !index; }));
    require_same_dtype(0);
    require(indices.size() == operand(0).shape.size(), "there is an index for each axis");
    for (const auto& index : indices) check_indices(index.value_or(0), domain);
    const auto covers = [&](const Sym& extent, const Sym& wanted) {
      return extent == wanted || (extent == 1 && node_.is<Scatter>());
    };
    for (size_t i = first; i < node_.operands.size(); ++i)
      require(is_integer(operand(i).dtype) && std::ranges::equal(operand(i).shape, domain, covers),
              "picks are integers, one for each point");
  }

  void check(const Gather& gather) const { check_picks(gather.indices, 1, shape()); }

  void check(const Scan& scan) const {
    require_operands(1);
    require(operand(0) == node_.type && scan.axis >= 0 && scan.axis < shape().size(),
            "a scan runs along an axis of its operand");
  }

  void check(const Scatter& scatter) const {
    require(node_.operands.size() >= 2 && operand(0) == node_.type,
            "a scatter has the type of its data");
    require_same_dtype(1);
    check_picks(scatter.indices, 2, operand(1).shape);
  }

  void check(const Sort& /*sort*/) const {
    require_operands(1);
    require(node_.type.dtype == DType::I64 && !shape().empty() &&
                shape().size() == operand(0).shape.size() &&
                with_extent(operand(0).shape, shape().size() - 1, shape().back()) == shape(),
            "a sort gives indices along the last axis");
  }

  void check(const Extern& call) const {
    require(call.function != nullptr && id_ + 1 < graph_.size() && graph_[id_ + 1].is<Yield>(),
            "an extern has a function and an output");
  }

  void check(const Yield& yield) const {
    require_operands(1);
    require(graph_[node_.operands[0]].is<Extern>() && node_.operands[0] + 1 + yield.position == id_,
            "the yields of an extern follow it in order");
  }

  void check(const Offer& /*offer*/) const { require(false, "no offer outlives the import"); }

  void check(const Allocate& /*allocate*/) const { require_operands(0); }

  void check(const Overwrite& overwrite) const {
    require_operands(2);
    require_same_dtype(1);
    require(operand(0) == node_.type, "an overwrite has the type of its target");
    check_access({overwrite.position}, 0, operand(1).shape);
  }

  void define(const Sym& size) const {
    require(is_size(size) && defined_.insert(size), "a size is defined once");
  }

  void check(const ReadSizes& read) const {
    require_operands(1);
    require(operand(0).dtype == DType::I64 && product(operand(0).shape) == std::ssize(read.sizes),
            "there is an int64 for each size");
    for (const Sym& size : read.sizes) define(size);
  }

  void check(const NameSize& name) const {
    check_indices(name.formula, {});
    define(name.size);
  }

  void check(const Require& rule) const {
    for (const Sym& condition : rule.conditions) check_indices(condition, {});
  }

  void check_passing(const TensorType& from, const TensorType& to) const {
    require(from.dtype == to.dtype && from.container == to.container &&
                (!to.is_tensor() || (from.has_rank && from.shape.size() == to.shape.size())),
            "a value agrees with the type that receives it");
  }

  void check_region(const Graph& region) const {
    require(node_.operands.size() == region.inputs().size() + 1 &&
                operand(0) == TensorType{DType::Bool},
            "a region has a condition, and an operand for each input");
    for (size_t i = 0; i < region.inputs().size(); ++i)
      check_passing(operand(i + 1), region[region.inputs()[i]].type);
    verify_region(region, defined_.nested());
  }

  void check(const If& branch) const {
    check_region(*branch.then);
    check_region(*branch.otherwise);
  }

  void check(const Loop& loop) const {
    const Graph& body = *loop.body;
    check_region(body);
    require(body.outputs().size() == loop.carried + 1 && loop.carried <= body.inputs().size(),
            "a loop's body gives all that it carries");
    check_passing(body[body.outputs()[0].node].type, operand(0));
    for (int i = 0; i < loop.carried; ++i)
      check_passing(body[body.outputs()[i + 1].node].type, body[body.inputs()[i]].type);
  }

  void check(const Result& result) const {
    require_operands(1);
    const Node& source = graph_[node_.operands[0]];
    require(source.is<If>() || source.is<Loop>(), "a result comes from a region");
    const size_t position = result.position + (source.is<Loop>() ? 1 : 0);
    for (const Subgraph& region : regions_of(source)) {
      if (region->outputs().empty()) continue;
      require(position < region->outputs().size(), "a result exists");
      check_passing((*region)[region->outputs()[position].node].type, node_.type);
    }
  }

  void check(List step) const {
    require_operands(step == List::Empty ? 0 : (step == List::Prepend ? 2 : 1));
    require(step == List::Empty || operand(node_.operands.size() - 1).container != Container::None,
            "a step on a list has one");
  }

  const Graph& graph_;
  NodeId id_;
  const Node& node_;
  Sizes& defined_;
};

void verify_region(const Graph& graph, Sizes defined) {
  for (NodeId id = 0; id < graph.size(); ++id) NodeVerifier(graph, id, defined).run();
}

}  // namespace

void verify(const Graph& graph) { verify_region(graph, {}); }

}  // namespace ferrule
