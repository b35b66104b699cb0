// Loop IR statements in LLVM instructions.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "codegen/llvm/indices.hpp"
#include "codegen/llvm/operators.hpp"
#include "loops/ir.hpp"

namespace ferrule::llvm_backend {

/// What the statements of one LLVM function can refer to, and what they leave to its caller.
struct Environment {
  IndexEmitter indices;
  std::vector<ValueRef> buffers;  ///< Each one's address.
  std::function<void(const loops::For&)> launch;
  std::function<void(const loops::Grid&)> queue;
  /// Reports an error, and returns from the function.
  std::function<void(const std::string&)> fail;
};

class StatementEmitter {
 public:
  StatementEmitter(const Writer& writer, Environment& environment)
      : out_(writer), module_(writer.module()), environment_(environment) {}

  void emit(const loops::Block& block);
  /// Runs a part of a loop.
  void emit(const loops::For& loop, ValueRef begin, ValueRef end);

  /// Makes what has been streamed visible to other threads, as ordinary stores are.
  void finish() const;

 private:
  void emit(const loops::Define& define);
  void emit(const loops::Assign& assign);
  void emit(const loops::Bind& bind);
  void emit(const loops::Store& store);
  void emit(const loops::Prefetch& prefetch);
  void emit(const loops::Fence& fence);
  void emit(const loops::Require& require);
  void emit(const loops::For& loop);
  void emit(const loops::If& branch);
  void emit(const loops::Grid& grid) const { environment_.queue(grid); }
  static void emit(const loops::Barrier& /*barrier*/) { bug("a barrier is outside any grid"); }

  ValueRef load(const loops::Load& load, const loops::Define& define) const;
  void stream(ValueRef value, ValueRef address, int bytes);
  ValueRef mask(const loops::Mask& mask, int lanes) const;
  ValueRef pack(const loops::Define& define) const;
  ValueRef lanes_of(ValueRef vector, int first, int lanes) const;
  ValueRef is_aligned(ValueRef address, int bytes) const;
  ValueRef shuffle(const loops::Shuffle& shuffle, const loops::Define& define) const;
  ValueRef value_of(const loops::Temp& temp) const { return temps_.at(temp.id).value; }

  const Writer& out_;
  const Module& module_;
  Environment& environment_;
  std::unordered_map<int, Operand> temps_;
  std::unordered_map<int, ValueRef> registers_;
  bool has_streamed_ = false;
};

}  // namespace ferrule::llvm_backend
