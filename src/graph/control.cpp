// Branches and tensors that are filled in place. Loops are in control_loops.cpp.
#include "graph/control.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/lists.hpp"
#include "graph/sizes.hpp"

namespace ferrule {

Value is_below(Graph& graph, const Sym& a, const Sym& b) {
  return generate(graph, {}, less(Expr::index(a), Expr::index(b)));
}

void require_all(Value condition, const std::string& complaint) {
  // No size is negative, so any failure stops the run.
  const Value failures = cast(apply(Op::Not, {condition}), DType::I64);
  read_sizes(-reduce(Op::Add, failures, identity_order(failures.rank()), false), "check",
             complaint);
}

Value allocate(Graph& graph, DType dtype, Shape shape) {
  return graph.add(Allocate{}, {}, {dtype, std::move(shape)});
}

Value overwrite(Value target, Value part, Indices corner) {
  FERRULE_ASSERT(part.rank() <= target.rank() && corner.size() <= target.rank());
  if (is_empty(part.shape()) || is_empty(target.shape())) return target;
  corner.resize(target.rank());
  const Indices axes = axes_of(part.shape());
  std::transform(axes.rbegin(), axes.rend(), corner.rbegin(), corner.rbegin(), std::plus());
  return target.graph().add(Overwrite{std::move(corner)}, {target, part}, target.type());
}

Values choose(Value condition, Region& then, const Values& then_results, Region& otherwise,
              const Values& otherwise_results) {
  FERRULE_ASSERT(then_results.size() == otherwise_results.size());
  Graph& graph = condition.graph();
  Values a;
  Values b;
  std::vector<TensorType> types;
  std::map<Sym, std::map<Sym, Sym, SymLess>, SymLess> sizes;  // By the extents in each branch.
  for (size_t i = 0; i < then_results.size(); ++i) {
    TensorType& type =
        types.emplace_back(common_type(then_results[i].type(), otherwise_results[i].type()));
    a.push_back(contained_as(then_results[i], type.container));
    b.push_back(contained_as(otherwise_results[i], type.container));
    for (int axis = 0; type.has_rank && axis < type.shape.size(); ++axis) {
      Sym& extent = type.shape[axis];
      if (then.is_local(extent) || otherwise.is_local(extent)) extent = kVaries;
      if (extent != kVaries || !type.is_tensor()) continue;
      const auto [size, is_new] = sizes[a[i].extent(axis)].try_emplace(b[i].extent(axis));
      if (is_new) size->second = new_size(graph, "extent");
      extent = size->second;
    }
  }

  Values arguments = joined(then.captured(), otherwise.captured());
  std::ranges::sort(arguments, {}, &Value::id);
  arguments.erase(std::ranges::unique(arguments).begin(), arguments.end());
  const Value node = graph.add(If{then.close({}, arguments, a), otherwise.close({}, arguments, b)},
                               joined({condition}, arguments), {});
  Values results;
  for (int i = 0; i < types.size(); ++i) results.push_back(graph.add(Result{i}, {node}, types[i]));
  return results;
}

Values branch(Value condition, const Branch& then, const Branch& otherwise) {
  Region first(condition.graph());
  const Values first_results = then(first);
  Region second(condition.graph());
  return choose(condition, first, first_results, second, otherwise(second));
}

}  // namespace ferrule
