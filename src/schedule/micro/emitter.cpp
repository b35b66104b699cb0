#include "schedule/micro/emitter.hpp"

#include <algorithm>

#include "schedule/leaves.hpp"
#include "schedule/micro/tables.hpp"
#include "schedule/patterns.hpp"

namespace ferrule::micro {
namespace {

using loops::Temp;

/// Helium holds a narrower integer in 32 bits of a lane.
bool fits_lane(DType type) {
  return type == DType::F32 || type == DType::I32 ||
         (is_integer(type) && !is_storage_only(type) && size_of(type) < 4);
}

/// Its floats compare and convert otherwise than scalars do, so they are only made and summed.
bool has_vector_form(Op op, DType result, DType operand) {
  if (op == Op::Cast) return is_integer(operand);
  if (op == Op::Bitcast) return operand == DType::F32;
  if (op == Op::Min || op == Op::Max) return is_integer(result);
  if (op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::MulAdd)
    return size_of(result) == 4;
  return result == DType::I32 && (op == Op::ShiftLeft || op == Op::ShiftRight);
}

class VectorCheck {
 public:
  VectorCheck(const Kernel& kernel, Sym leaf) : kernel_(kernel), leaf_(std::move(leaf)) {}

  /// Inside a guard, no pattern becomes an instruction.
  bool allows(const Expr& node, bool is_guarded) {
    if (!is_vector(node)) return true;
    const auto [entry, is_new] = known_.try_emplace({node.identity(), is_guarded});
    if (is_new) entry->second = fits_lane(node.dtype()) && check(node, is_guarded);
    return entry->second;
  }

 private:
  /// A branch or a sum gives a vector even if all its lanes are equal.
  bool is_vector(const Expr& node) const {
    bool has_register = false;
    for_each_node(node, [&](const Expr& part) {
      if (part.as<expr::Guard>() != nullptr || part.as<expr::Reduction>() != nullptr)
        has_register = true;
    });
    return has_register || depends_on(node, leaf_);
  }

  bool check(const Expr& node, bool is_guarded) {
    const auto all = [&](const std::vector<Expr>& operands) {
      return std::ranges::all_of(operands, [&](const Expr& operand) {
        return allows(operand, is_guarded) && fits_lane(operand.dtype());
      });
    };
    if (node.as<expr::Reduction>() != nullptr) return true;
    if (const auto* read = node.as<expr::Read>()) return stride_of(kernel_, *read, leaf_) == Sym(1);
    if (const auto* guard = node.as<expr::Guard>()) {
      is_guarded = true;
      return !depends_on(guard->conditions, leaf_) && all(node.arguments());
    }
    if (const auto product = is_guarded ? std::nullopt : match_high_product(node))
      return all({product->a, product->b, product->addend});
    const Op* op = node.as<Op>();
    return op != nullptr && has_vector_form(*op, node.dtype(), node.argument(0).dtype()) &&
           all(node.arguments());
  }

  const Kernel& kernel_;
  Sym leaf_;
  std::map<std::pair<const void*, bool>, bool> known_;
};

bool mentions(const Sym& condition, const Indices& leaves) {
  return std::ranges::any_of(leaves, [&](const Sym& leaf) { return depends_on(condition, leaf); });
}

}  // namespace

std::optional<expr::Read> Emitter::activation_of(const Expr& value) const {
  for (const expr::Read& read : reads_in(value)) {
    if (!layer.weights.contains(read.buffer)) return read;
  }
  return std::nullopt;
}

std::optional<Sum> Emitter::sum_of(const Stage& stage) const {
  const std::optional<Expr> node = reduction_of(stage);
  if (!node) return std::nullopt;
  const auto& [op, variables] = *node->as<expr::Reduction>();
  Sum sum{op, variables, node->argument(0), identity_of(op, node->dtype()), *node};
  if (const std::optional<expr::Read> read = activation_of(sum.term)) {
    std::ranges::stable_sort(sum.variables, std::greater(), [&](const Sym& variable) {
      const std::optional<Sym> stride = stride_of(layer.kernel, *read, variable);
      return stride && stride->is_constant() ? std::abs(stride->value()) : INT64_MAX;
    });
  }

  std::vector<Expr> users;
  for_each_node(stage.value, [&](const Expr& user) {
    if (std::ranges::count(user.arguments(), node->identity(), &Expr::identity) > 0)
      users.push_back(user);
  });
  // A float that started at its bias would round each term to the size of that.
  if (op == Op::Add && is_integer(node->dtype()) && users.size() == 1 && users[0].is(Op::Add) &&
      is_constant(layer, users[0].argument(1))) {
    sum.initial = users[0].argument(1);
    sum.total = users[0];
  }
  return sum;
}

Temp Emitter::evaluate(const Expr& value, Point& point) {
  if (const auto found = point.values.find(value.identity()); found != point.values.end())
    return found->second;
  evaluated_.push_back(value);
  const auto remember = [&](Temp result) { return point.values[value.identity()] = result; };
  if (core != Core::Portable) {
    if (const std::optional<HighProduct> product = match_high_product(value)) {
      const Temp a = evaluate(product->a, point);
      const Temp b = evaluate(product->b, point);
      return remember(builder.multiply_high(a, b, evaluate(product->addend, point)));
    }
    if (const std::optional<Clamp> clamp = match_clamp(value); clamp && clamp->is_int8())
      return remember(builder.saturate(evaluate(clamp->value, point), 8));
  }
  if (value.as<expr::Lookup>() != nullptr) evaluate(value.argument(0), point);
  if (value.as<Op>() != nullptr) {
    for (const Expr& argument : value.arguments()) evaluate(argument, point);
  }
  return vectorizer.evaluate(value, point);
}

bool Emitter::is_vectorizable(const Expr& value, const Sym& leaf) const {
  return core == Core::Helium && fits_lane(value.dtype()) &&
         VectorCheck(layer.kernel, leaf).allows(value, false);
}

void Emitter::finish(const Stage& stage, const Sum& sum, const Point& point, const Sym& leaf,
                     Temp total) {
  const auto store = [&](Point at, Temp value) {
    at.values = {{sum.total.identity(), value}};
    vectorizer.store(stage, at, evaluate(stage.value, at));
  };
  if (point.lanes.count == 1 || is_vectorizable(stage.value, leaf)) return store(point, total);
  for (int lane = 0; lane < point.lanes.count; ++lane)
    store(point.in_lane(lane), builder.slice(total, lane, 1));
}

void Emitter::hoist_guard(const Expr& value, const Point& point, const Indices& outer,
                          const Indices& inner, const std::function<void(const Expr&)>& body) {
  const auto is_unset = [&](const Atom& leaf) {
    return leaf.kind == Atom::Kind::Variable &&
           std::ranges::none_of(outer, [&](const Sym& known) { return is_leaf(known, leaf); });
  };
  std::vector<Sym> hoisted;
  for_each_node(value, [&](const Expr& node) {
    const auto* guard = node.as<expr::Guard>();
    if (guard == nullptr || !hoisted.empty()) return;
    std::ranges::copy_if(guard->conditions, std::back_inserter(hoisted), [&](const Sym& condition) {
      return !mentions(condition, inner) && !any_leaf(condition, is_unset);
    });
  });
  const Expr outside = transform(value, [&](const Expr& node) {
    const auto* guard = node.as<expr::Guard>();
    const auto has = [&](const Sym& one) { return std::ranges::count(guard->conditions, one) > 0; };
    return guard != nullptr && std::ranges::all_of(hoisted, has) ? node.argument(1) : node;
  });
  builder.branch(
      point.resolve(hoisted), [&] { body(assuming(value, hoisted)); }, [&] { body(outside); });
}

Expr Emitter::add_table(Array values, Indices indices) {
  const int buffer = layer.add_weights(std::move(values));
  vectorizer = Vectorizer(layer.kernel, builder, Vectorizer::Machine::Firmware);
  return layer.kernel.read(buffer, std::move(indices));
}

int Emitter::add_scratch(DType dtype, int64_t elements) {
  return layer.kernel.add_buffer(Buffer::Role::Local, {dtype, {elements}});
}

std::vector<Sym> conditions_of(const Expr& value) {
  std::vector<Sym> conditions;
  for_each_node(value, [&](const Expr& node) {
    if (const auto* guard = node.as<expr::Guard>())
      conditions = joined(conditions, guard->conditions);
  });
  return conditions;
}

Expr assuming(const Expr& value, const std::vector<Sym>& conditions) {
  return transform(value, [&](const Expr& node) {
    if (node.as<expr::Guard>() == nullptr) return node;
    std::vector<Sym> rest = node.as<expr::Guard>()->conditions;
    for (const Sym& condition : conditions) std::erase(rest, condition);
    return guard(rest, node.argument(0), node.argument(1));
  });
}

void for_each_run(loops::Builder& builder, const std::string& name, int64_t extent, int64_t size,
                  const std::function<void(const Sym& first, int count)>& body) {
  builder.loop(name, extent / size,
               [&](const Sym& run) { body(run * size, static_cast<int>(size)); });
  if (extent % size != 0) body(extent - extent % size, static_cast<int>(extent % size));
}

int64_t even_size(int64_t extent, int64_t most) {
  for (int64_t size = most; size > most / 2; --size) {
    if (extent % size == 0) return size;
  }
  return std::clamp<int64_t>(extent, 1, most);
}

}  // namespace ferrule::micro
