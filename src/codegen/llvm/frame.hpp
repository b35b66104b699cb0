// What a kernel's entry and its tasks have in common: their buffers, their scratch memory, and the
// hooks through which they reach the runtime.
#pragma once

#include <string>
#include <vector>

#include "codegen/llvm/statements.hpp"

namespace ferrule::llvm_backend {

/// Of a packed argument, and of each field of a task's closure.
constexpr int64_t kWordBytes = 8;

class Frame {
 public:
  Frame(const Module& module, const loops::Function& function, const std::string& name,
        std::vector<TypeRef> parameters);

  /// The loader stores each hook's address in a variable. Every object defines those that it uses.
  ValueRef call_hook(const char* name, TypeRef result, std::vector<ValueRef> arguments) const;
  void fail(ValueRef complaint) const;
  void require(ValueRef condition, const std::string& complaint) const;
  /// Takes one block of scratch memory for the buffers of this call, or thread, or both.
  void allocate(bool for_call, bool for_thread);
  void leave(int status) const;

  Writer out;
  Environment environment;
  /// On a GPU a buffer has a handle in place of an address, and lies this many bytes into that.
  std::vector<ValueRef> offsets;

 private:
  const loops::Function& function_;
  ValueRef scratch_ = nullptr;
};

}  // namespace ferrule::llvm_backend
