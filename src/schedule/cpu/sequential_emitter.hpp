// What the loops of scans, scatters and sorts have in common.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "schedule/cpu/plan.hpp"
#include "schedule/vectorizer.hpp"

namespace ferrule::cpu {

class SequentialEmitter {
 public:
  using Temp = loops::Temp;

  SequentialEmitter(const Kernel& kernel, const Target& target, loops::Function& function)
      : node(*kernel.sequential),
        input(node.operands.front()),
        output(static_cast<int>(kernel.buffers.size()) - 1),
        lanes(lanes_for(kernel.buffers[input].type.dtype, target)),
        function_(function),
        vectorizer_(kernel, builder) {}

  Shape shape_of(int buffer) const { return function_.buffers[buffer].type.shape; }
  DType dtype_of(int buffer) const { return function_.buffers[buffer].type.dtype; }

  /// Memory of which each thread has its own.
  int add_scratch(std::string name, DType dtype, const Sym& size) {
    function_.buffers.push_back({std::move(name), {dtype, {size}}, loops::Buffer::Scope::Thread});
    return static_cast<int>(function_.buffers.size()) - 1;
  }

  /// Shares out `count` independent items, in multiples of `unit` that are worth a thread.
  void share(const Sym& count, const Sym& cycles_each, int64_t unit,
             const std::function<void(const Sym& first, const Sym& length)>& body) {
    const Sym size =
        (static_cast<int64_t>(kParallelCycles) / max(cycles_each * unit, 1) + 1) * unit;
    if (always_at_most(count, size)) return body(0, count);
    const auto run_task = [&](const Sym& task) {
      const Sym first = position(builder.index(task * size));
      body(first, position(builder.index(min(size, count - first))));
    };
    builder.parallel_loop("task", ceil_div(count, size), run_task, count - size - 1);
  }

  /// A position or a count that the kernel has computed, for use in addresses and loop bounds.
  Sym position(Temp value) { return builder.bind("at", value, kMaxElements * 4); }

  Temp load(int buffer, const Sym& offset, const Lanes& vector = {}) {
    return builder.load(buffer, offset + vector.first, dtype_of(buffer), vector.count,
                        existing(vector));
  }
  void store(int buffer, const Sym& offset, Temp value, const Lanes& vector = {}) {
    builder.store(buffer, offset + vector.first, value, existing(vector));
  }

  Temp literal(DType dtype, int64_t value) {
    return builder.literal(Scalar::integer(dtype, value));
  }
  Temp apply(Op op, std::vector<Temp> arguments) {
    const DType result = is_comparison(op) ? DType::Bool : arguments.back().dtype;
    return builder.apply(op, result, std::move(arguments));
  }
  Temp cast(Temp value, DType dtype) {
    return value.dtype == dtype ? value : builder.apply(Op::Cast, dtype, {value});
  }
  Temp bitcast(Temp value, DType dtype) { return builder.apply(Op::Bitcast, dtype, {value}); }

  const Node& node;
  int input;
  int output;
  int lanes;
  loops::Builder builder;

 private:
  std::optional<Temp> existing(const Lanes& vector) const {
    if (vector.active.empty()) return std::nullopt;
    return vectorizer_.mask(vector.active, vector);
  }

  loops::Function& function_;
  Vectorizer vectorizer_;  ///< No expression is fused into such a node, so it serves firmware too.
};

void emit_sort(SequentialEmitter& out, const Sort& sort);

}  // namespace ferrule::cpu
