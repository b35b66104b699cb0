#include "loops/builder.hpp"

#include <algorithm>
#include <bit>

#include "support/overloaded.hpp"

namespace ferrule::loops {

size_t Builder::Key::hash() const {
  size_t hash = match(
      operation, [](Scalar literal) -> size_t { return literal.as_integer(); },
      [](Op op) { return static_cast<size_t>(op); },
      [](const Index& index) { return index.value.hash(); },
      [](const Load& load) { return combine_hash(load.buffer, load.offset.hash()); },
      [](const Mask& mask) { return mask.base.hash(); }, [](const auto&) -> size_t { return 0; });
  for (const Temp& argument : arguments) hash = combine_hash(hash, argument.id);
  return hash;
}

Temp Builder::define(DType dtype, int lanes, Operation operation, std::vector<Temp> arguments) {
  Key key{dtype, lanes, operation, arguments};
  for (size_t depth = scopes_.size(); depth-- > 0;) {
    const auto found = scopes_[depth].known.find(key);
    if (found != scopes_[depth].known.end()) return found->second;
    if (scopes_[depth].isolated) break;
  }
  const Temp result{temps_++, dtype, lanes};
  if (const auto* value = std::get_if<Scalar>(&operation)) literals_.emplace(result.id, *value);
  scopes_.back().known.emplace(std::move(key), result);
  append({Define{result, std::move(operation), std::move(arguments)}});
  return result;
}

Temp Builder::index(const Sym& value) {
  return value.is_constant() ? literal(Scalar::integer(DType::I64, value.value()))
                             : define(DType::I64, 1, Index{value});
}

Temp Builder::apply(Op op, DType result, std::vector<Temp> arguments) {
  const int lanes = std::ranges::max(arguments, {}, &Temp::lanes).lanes;
  for (Temp& argument : arguments) argument = broadcast(argument, lanes);
  return define(result, lanes, op, std::move(arguments));
}

Temp Builder::multiply_fractions(Temp a, Temp b) {
  const int lanes = std::max(a.lanes, b.lanes);
  return define(DType::I32, lanes, MultiplyFractions{}, {broadcast(a, lanes), broadcast(b, lanes)});
}

Temp Builder::multiply_high(Temp a, Temp b, Temp c) {
  const int lanes = std::max({a.lanes, b.lanes, c.lanes});
  return define(DType::I32, lanes, MultiplyHigh{},
                {broadcast(a, lanes), broadcast(b, lanes), broadcast(c, lanes)});
}

Temp Builder::load(int buffer, const Sym& offset, DType dtype, int lanes,
                   std::optional<Temp> mask) {
  loaded_buffers_.insert(buffer);
  return define(dtype, lanes, Load{buffer, offset},
                mask ? std::vector{*mask} : std::vector<Temp>());
}

Temp Builder::broadcast(Temp value, int lanes) {
  if (value.lanes == lanes) return value;
  FERRULE_ASSERT(value.lanes == 1);
  const auto known = literals_.find(value.id);
  return known != literals_.end() ? literal(known->second, lanes)
                                  : define(value.dtype, lanes, Pack{}, {value});
}

Temp Builder::pack(const std::vector<Temp>& scalars) {
  if (scalars.size() == 1) return scalars.front();
  return define(scalars.front().dtype, static_cast<int>(scalars.size()), Pack{}, scalars);
}

Temp Builder::slice(Temp vector, int first, int lanes) {
  return vector.lanes == lanes ? vector : define(vector.dtype, lanes, Slice{first}, {vector});
}

Temp Builder::shuffle(Temp first, Temp second, std::vector<int> picks) {
  FERRULE_ASSERT(first.lanes == second.lanes && first.lanes > 1 && picks.size() > 1);
  const auto lanes = static_cast<int>(picks.size());
  return define(first.dtype, lanes, Shuffle{std::move(picks)}, {first, second});
}

Temp Builder::reduce_lanes(Op op, Temp vector) {
  if (vector.lanes == 1) return vector;
  const auto half = static_cast<int>(std::bit_floor(static_cast<unsigned>(vector.lanes - 1)));
  const Temp low = slice(vector, 0, half);
  const Temp high = slice(vector, half, vector.lanes - half);
  if (high.lanes == half) return reduce_lanes(op, apply(op, vector.dtype, {low, high}));
  return apply(op, vector.dtype, {reduce_lanes(op, low), reduce_lanes(op, high)});
}

Register Builder::declare(Temp initial) {
  const Register target{registers_++, initial.dtype, initial.lanes};
  set(target, initial);
  return target;
}

Temp Builder::get(Register source) {
  const Temp result{temps_++, source.dtype, source.lanes};
  append({Define{result, source, {}}});
  return result;
}

Sym Builder::bind(const std::string& name, Temp value, const Sym& extent) {
  Sym bound = variable(name, extent);
  if (!bound.is_constant()) append({Bind{bound, value}});
  return bound;
}

void Builder::forget_loads(int buffer) {
  if (loaded_buffers_.erase(buffer) == 0) return;
  for (Scope& scope : scopes_) {
    std::erase_if(scope.known, [&](const auto& entry) {
      const auto* load = std::get_if<Load>(&entry.first.operation);
      return load != nullptr && load->buffer == buffer;
    });
  }
}

void Builder::store(int buffer, const Sym& offset, Temp value, std::optional<Temp> mask,
                    bool is_streamed) {
  forget_loads(buffer);
  append({Store{buffer, offset, value, mask, is_streamed}});
}

void Builder::barrier(const std::vector<int>& buffers) {
  for (const int buffer : buffers) forget_loads(buffer);
  append({Barrier{}});
}

Block Builder::nested(const Body& body, bool isolated) {
  scopes_.push_back({{}, isolated, {}});
  if (body) body();
  Block block = std::move(scopes_.back().block);
  scopes_.pop_back();
  return block;
}

void Builder::loop(const std::string& name, const Sym& extent, bool parallel, const LoopBody& body,
                   const Sym& surplus) {
  if (extent.highest() <= 0) return;
  if (extent == 1) return body(0);
  const Sym index = variable(name, extent);
  append({For{index, parallel, nested([&] { body(index); }, parallel), surplus}});
}

void Builder::grid(const Sym& blocks, int64_t threads, const GridBody& body) {
  if (blocks.highest() <= 0) return;
  const Sym block = variable("block", blocks);
  const Sym thread = variable("thread", threads);
  append({Grid{block, thread, nested([&] { body(block, thread); }, true)}});
}

void Builder::branch(const std::vector<Sym>& conditions, const Body& then, const Body& otherwise) {
  std::vector<Sym> open;
  for (const Sym& condition : conditions) {
    if (condition.highest() < 0) return otherwise ? otherwise() : void();
    if (!always_at_most(0, condition)) open.push_back(condition);
  }
  if (open.empty()) return then();
  append({If{std::move(open), nested(then), nested(otherwise)}});
}

}  // namespace ferrule::loops
