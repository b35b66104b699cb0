#include "schedule/micro/tables.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "graph/evaluate.hpp"
#include "schedule/leaves.hpp"

namespace ferrule::micro {
namespace {

/// A table this small is worth its flash, whatever it replaces.
constexpr int64_t kFreeTableBytes = 1024;

/// What a constant value is made from.
struct Sources {
  Indices leaves;
  int64_t most_elements = 0;
  int64_t bytes = 0;
};

std::optional<Sources> sources_of(const Layer& layer, const Expr& value) {
  Sources sources;
  std::set<Sym, SymLess> leaves;
  bool is_known = true;
  for_each_node(value, [&](const Expr& node) {
    if (node.as<Scalar>() != nullptr || node.as<Op>() != nullptr) return;
    const auto* read = node.as<expr::Read>();
    const auto found = read != nullptr ? layer.weights.find(read->buffer) : layer.weights.end();
    // A read that only a guard keeps in range has no value elsewhere.
    is_known = is_known && found != layer.weights.end() &&
               Access::bounded(read->indices, shape_of(found->second.shape())).guards.empty();
    if (!is_known) return;
    sources.most_elements = std::max(sources.most_elements, found->second.size());
    sources.bytes += std::ssize(found->second.bytes());
    for (const Sym& index : read->indices) {
      any_leaf(index, [&](const Atom& leaf) {
        leaves.insert(to_sym(std::make_shared<Atom>(leaf)));
        return false;
      });
    }
  });
  sources.leaves.assign(leaves.begin(), leaves.end());
  double points = 1;
  for (const Sym& extent : extents_of_leaves(sources.leaves))
    points *= static_cast<double>(extent.value());
  if (!is_known || points > static_cast<double>(std::max<int64_t>(sources.most_elements, 1)))
    return std::nullopt;
  return sources;
}

DType narrowest_type(const Array& values) {
  if (!is_signed(values.dtype()) || size_of(values.dtype()) == 1) return values.dtype();
  int64_t most = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t value = element(values, i).as_integer();
    most = std::max(most, value < 0 ? ~value : value);
  }
  if (most > INT16_MAX) return most > INT32_MAX ? DType::I64 : DType::I32;
  return most > INT8_MAX ? DType::I16 : DType::I8;
}

class Folder {
 public:
  explicit Folder(Layer& layer) : layer_(layer) {}

  Expr fold(const Expr& node) {
    if (const auto found = folded_.find(node.identity()); found != folded_.end())
      return found->second;
    return folded_.emplace(node.identity(), rebuild(node)).first->second;
  }

 private:
  Expr rebuild(const Expr& node) {
    if (node.as<Op>() == nullptr && node.as<expr::Read>() == nullptr) {
      if (node.as<expr::Lookup>() == nullptr) return node;
      return {node.dtype(), node.kind(), {fold(node.argument(0)), node.argument(1)}};
    }
    if (const std::optional<Sources> sources = sources_of(layer_, node)) {
      const Table table = tabulate(layer_, node);
      if (table.values.size() * size_of(narrowest_type(table.values)) <=
          std::max(sources->bytes, kFreeTableBytes))
        return read_table(layer_, table);
    }
    std::vector<Expr> arguments;
    for (const Expr& argument : node.arguments()) arguments.push_back(fold(argument));
    return {node.dtype(), node.kind(), std::move(arguments)};
  }

  Layer& layer_;
  std::unordered_map<const void*, Expr> folded_;
};

}  // namespace

bool is_constant(const Layer& layer, const Expr& value) {
  return sources_of(layer, value).has_value();
}

Table tabulate(const Layer& layer, const Expr& value) {
  const Indices leaves = sources_of(layer, value).value().leaves;
  return {leaves, tabulate(layer, value, leaves)};
}

Array tabulate(const Layer& layer, const Expr& value, const Indices& leaves) {
  const Shape shape = extents_of_leaves(leaves);
  const Substitution to_axes = leaves_to(leaves, axes_of(shape));
  std::vector<Array> operands;
  const Expr body = transform(value, [&](const Expr& node) {
    const auto* read = node.as<expr::Read>();
    if (read == nullptr) return node;
    const View view{{substitute(read->indices, to_axes), {}}, Scalar::integer(node.dtype(), 0)};
    operands.push_back(
        evaluate({view, {0}, {node.dtype(), shape}}, {&layer.weights.at(read->buffer), 1}));
    return Expr::operand(static_cast<int>(operands.size()) - 1, node.dtype());
  });
  return evaluate({Map{body}, identity_order(operands.size()), {value.dtype(), shape}}, operands);
}

Expr read_table(Layer& layer, const Table& table) {
  const Array& values = table.values;
  const Array narrow(narrowest_type(values), values.shape());
  bool is_uniform = values.size() > 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const Scalar value = element(values, i);
    is_uniform = is_uniform && value == element(values, 0);
    set_element(
        narrow, i,
        narrow.dtype() == values.dtype() ? value : apply(Op::Cast, narrow.dtype(), {&value, 1}));
  }
  if (is_uniform) return element(values, 0);
  return cast(layer.kernel.read(layer.add_weights(narrow), table.leaves), values.dtype());
}

Expr fold_tables(Layer& layer, const Expr& root) { return Folder(layer).fold(root); }

}  // namespace ferrule::micro
