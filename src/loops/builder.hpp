// Writes loop IR, and simplifies as it goes: an operation that an enclosing block has already done
// is not done again, loops of one turn vanish, and so do branches whose outcome is known.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "loops/ir.hpp"
#include "support/hash.hpp"

namespace ferrule::loops {

class Builder {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(const Sym& index)>;

  Builder() : scopes_(1) {}
  Block finish() { return std::move(scopes_.front().block); }

  Temp literal(Scalar value, int lanes = 1) { return define(value.dtype(), lanes, value); }
  Temp index(const Sym& value);
  /// Scalar arguments are broadcast to the width of the others.
  Temp apply(Op op, DType result, std::vector<Temp> arguments);
  /// Equal loads are merged unless the buffer is stored to between them. A loop must not load what
  /// a later statement of its body stores.
  Temp load(int buffer, const Sym& offset, DType dtype, int lanes, std::optional<Temp> mask);
  Temp mask(const Sym& base, int64_t stride, int lanes) {
    return define(DType::Bool, lanes, Mask{base, stride});
  }
  Temp broadcast(Temp value, int lanes);
  Temp pack(const std::vector<Temp>& scalars);
  Temp slice(Temp vector, int first, int lanes);
  Temp shuffle(Temp first, Temp second, std::vector<int> picks);
  /// Combines a vector's lanes pairwise.
  Temp reduce_lanes(Op op, Temp vector);
  Temp dot(Temp sums, Temp left, Temp right) {
    return define(sums.dtype, sums.lanes, Dot{}, {sums, left, right});
  }

  /// Scalar arguments are broadcast to the width of the others.
  Temp multiply_fractions(Temp a, Temp b);
  Temp multiply_high(Temp a, Temp b, Temp c);
  Temp saturate(Temp value, int bits) {
    return define(value.dtype, value.lanes, Saturate{bits}, {value});
  }
  Temp widen(Temp bytes, int first) { return define(DType::I16, 2, Widen{first}, {bytes}); }

  /// Combines a value over runs of a grid's threads. See Across.
  Temp across(Op op, Temp value, int threads) {
    return threads == 1 ? value : define(value.dtype, value.lanes, Across{op, threads}, {value});
  }
  Temp matrix_step(Temp left, Temp right, Temp sum) {
    return define(sum.dtype, sum.lanes, MatrixStep{}, {left, right, sum});
  }

  Register declare(Temp initial);
  Temp get(Register source);
  void set(Register target, Temp value) {
    append({Assign{target, broadcast(value, target.lanes)}});
  }

  /// A symbolic variable with the value of an int64 scalar, which is known to be in [0, extent).
  Sym bind(const std::string& name, Temp value, const Sym& extent);
  void store(int buffer, const Sym& offset, Temp value, std::optional<Temp> mask,
             bool is_streamed = false);
  void prefetch(int buffer, DType dtype, const Sym& offset) {
    append({Prefetch{buffer, dtype, offset}});
  }
  void fence() { append({Fence{}}); }
  /// No load from `buffers` is merged with one before the barrier.
  void barrier(const std::vector<int>& buffers);
  void require(Temp condition, std::string complaint) {
    append({Require{condition, std::move(complaint)}});
  }

  void loop(const std::string& name, const Sym& extent, const LoopBody& body) {
    loop(name, extent, false, body, 0);
  }
  /// See For::surplus.
  void parallel_loop(const std::string& name, const Sym& extent, const LoopBody& body,
                     const Sym& surplus = 0) {
    loop(name, extent, true, body, surplus);
  }
  using GridBody = std::function<void(const Sym& block, const Sym& thread)>;
  void grid(const Sym& blocks, int64_t threads, const GridBody& body);
  /// Runs `then` if no condition is negative.
  void branch(const std::vector<Sym>& conditions, const Body& then, const Body& otherwise = {});

  /// A variable that no other in the function equals. Those made later belong to deeper loops.
  Sym variable(const std::string& name, const Sym& extent) {
    return Sym::variable(name, variables_++, extent);
  }

 private:
  struct Key {
    DType dtype;
    int lanes;
    Operation operation;
    std::vector<Temp> arguments;
    bool operator==(const Key&) const = default;
    size_t hash() const;
  };

  struct Scope {
    Block block;
    bool isolated = false;
    std::unordered_map<Key, Temp, MemberHash> known;
  };

  Temp define(DType dtype, int lanes, Operation operation, std::vector<Temp> arguments = {});
  void append(Statement statement) { scopes_.back().block.push_back(std::move(statement)); }
  void forget_loads(int buffer);
  Block nested(const Body& body, bool isolated = false);
  void loop(const std::string& name, const Sym& extent, bool parallel, const LoopBody& body,
            const Sym& surplus);

  std::vector<Scope> scopes_;
  std::unordered_map<int, Scalar> literals_;
  std::unordered_set<int> loaded_buffers_;
  int temps_ = 0;
  int registers_ = 0;
  int variables_ = 0;
};

}  // namespace ferrule::loops
