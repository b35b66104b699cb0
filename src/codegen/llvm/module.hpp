// A thin layer over LLVM's C interface: a module, and a function that is being written.
#pragma once

#include <llvm-c/Core.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/scalar.hpp"
#include "support/target.hpp"

namespace ferrule::llvm_backend {

template <auto Dispose>
struct Disposer {
  void operator()(auto* object) const { Dispose(object); }
};

template <class Pointer, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, Disposer<Dispose>>;

using ValueRef = LLVMValueRef;
using TypeRef = LLVMTypeRef;

/// Has a context of its own, so that modules can be built on several threads.
class Module {
 public:
  Module(const std::string& name, const Target& target);

  LLVMModuleRef get() const { return module_.get(); }
  LLVMContextRef context() const { return context_.get(); }
  const Target& target() const { return *target_; }

  TypeRef integer(unsigned bits) const { return LLVMIntTypeInContext(context(), bits); }
  TypeRef pointer() const { return LLVMPointerTypeInContext(context(), 0); }
  /// In registers, where a bool is one bit, and a storage-only type is an integer of its bits.
  TypeRef type(DType dtype, int lanes = 1) const;

  ValueRef i32(int64_t value) const { return LLVMConstInt(integer(32), value, 1); }
  ValueRef i64(int64_t value) const { return LLVMConstInt(integer(64), value, 1); }
  ValueRef literal(Scalar value, int lanes) const;
  ValueRef text(const std::string& contents) const;
  /// Read-only memory, which is made at the first call with this name.
  ValueRef data(const std::string& name, std::span<const std::byte> contents) const;

 private:
  Owned<LLVMContextRef, LLVMContextDispose> context_;
  Owned<LLVMModuleRef, LLVMDisposeModule> module_;
  const Target* target_;
};

/// Appends instructions to a function that returns an i32.
class Writer {
 public:
  using Body = std::function<void()>;

  Writer(const Module& module, const std::string& name, std::vector<TypeRef> parameters);

  const Module& module() const { return *module_; }
  ValueRef function() const { return function_; }
  ValueRef parameter(unsigned position) const { return LLVMGetParam(function_, position); }
  operator LLVMBuilderRef() const { return builder_.get(); }  // NOLINT(google-explicit-constructor)

  /// Stack memory, which is allocated on entry wherever it is asked for.
  ValueRef slot(TypeRef type) const;
  ValueRef offset(ValueRef pointer, ValueRef bytes) const;
  ValueRef load(TypeRef type, ValueRef pointer, int64_t bytes = 0) const;
  ValueRef compare(LLVMIntPredicate predicate, ValueRef a, ValueRef b) const {
    return LLVMBuildICmp(*this, predicate, a, b, "");
  }
  ValueRef select(ValueRef condition, ValueRef a, ValueRef b) const {
    return LLVMBuildSelect(*this, condition, a, b, "");
  }
  ValueRef all_of(const std::vector<ValueRef>& conditions) const;
  ValueRef splat(ValueRef scalar, int lanes) const;
  ValueRef call(TypeRef result, ValueRef callee, std::vector<ValueRef> arguments) const;
  ValueRef intrinsic(std::string_view name, std::vector<TypeRef> overloads,
                     std::vector<ValueRef> arguments) const;

  /// A body may end in a return.
  void branch(ValueRef condition, const Body& then, const Body& otherwise = {}) const;
  /// Runs an i64 over [begin, end), which is not empty. The values of a hot loop have first claim
  /// on the registers.
  void loop(ValueRef begin, ValueRef end, const std::function<void(ValueRef)>& body,
            bool is_hot = false) const;

 private:
  LLVMBasicBlockRef new_block() const {
    return LLVMAppendBasicBlockInContext(module_->context(), function_, "");
  }

  const Module* module_;
  ValueRef function_;
  Owned<LLVMBuilderRef, LLVMDisposeBuilder> builder_;
  Owned<LLVMBuilderRef, LLVMDisposeBuilder> entry_;
};

}  // namespace ferrule::llvm_backend
