#include "codegen/llvm/module.hpp"

#include <array>

namespace ferrule::llvm_backend {
namespace {

unsigned count_of(const auto& items) { return static_cast<unsigned>(items.size()); }

void set_attributes(const Module& module, ValueRef function) {
  const auto add = [&](LLVMAttributeRef attribute) {
    LLVMAddAttributeAtIndex(function, static_cast<LLVMAttributeIndex>(LLVMAttributeFunctionIndex),
                            attribute);
  };
  const auto set = [&](std::string_view key, const std::string& value) {
    add(LLVMCreateStringAttribute(module.context(), key.data(), count_of(key), value.data(),
                                  count_of(value)));
  };
  const std::string_view no_unwind = "nounwind";
  add(LLVMCreateEnumAttribute(
      module.context(), LLVMGetEnumAttributeKindForName(no_unwind.data(), no_unwind.size()), 0));
  const std::string bits = std::to_string(module.target().vector_bytes * 8);
  set("min-legal-vector-width", bits);
  set("prefer-vector-width", bits);
  set("tune-cpu", "generic");
}

}  // namespace

Module::Module(const std::string& name, const Target& target)
    : context_(LLVMContextCreate()),
      module_(LLVMModuleCreateWithNameInContext(name.c_str(), context_.get())),
      target_(&target) {}

TypeRef Module::type(DType dtype, int lanes) const {
  TypeRef element = integer(dtype == DType::Bool ? 1 : size_of(dtype) * 8);
  if (dtype == DType::F32) element = LLVMFloatTypeInContext(context());
  if (dtype == DType::F64) element = LLVMDoubleTypeInContext(context());
  return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

ValueRef Module::literal(Scalar value, int lanes) const {
  if (is_storage_only(value.dtype()))
    value = apply(Op::Bitcast, bits_type(value.dtype()), {&value, 1});
  TypeRef element = type(value.dtype());
  ValueRef scalar = is_float(value.dtype()) ? LLVMConstReal(element, value.as_real())
                                            : LLVMConstInt(element, value.as_integer(),
                                                           is_signed(value.dtype()) ? 1 : 0);
  std::vector<ValueRef> copies(lanes, scalar);
  return lanes == 1 ? scalar : LLVMConstVector(copies.data(), lanes);
}

ValueRef Module::data(const std::string& name, std::span<const std::byte> contents) const {
  if (ValueRef known = LLVMGetNamedGlobal(get(), name.c_str())) return known;
  ValueRef bytes = LLVMConstStringInContext2(
      context(), reinterpret_cast<const char*>(contents.data()), contents.size(), 1);
  ValueRef global = LLVMAddGlobal(get(), LLVMTypeOf(bytes), name.c_str());
  LLVMSetInitializer(global, bytes);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, kCacheLineBytes);
  return global;
}

ValueRef Module::text(const std::string& contents) const {
  ValueRef bytes = LLVMConstStringInContext2(context(), contents.data(), contents.size(), 0);
  ValueRef global = LLVMAddGlobal(get(), LLVMTypeOf(bytes), "text");
  LLVMSetInitializer(global, bytes);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetUnnamedAddress(global, LLVMGlobalUnnamedAddr);
  LLVMSetAlignment(global, 1);
  return global;
}

Writer::Writer(const Module& module, const std::string& name, std::vector<TypeRef> parameters)
    : module_(&module),
      function_(LLVMAddFunction(
          module.get(), name.c_str(),
          LLVMFunctionType(module.integer(32), parameters.data(), count_of(parameters), 0))),
      builder_(LLVMCreateBuilderInContext(module.context())),
      entry_(LLVMCreateBuilderInContext(module.context())) {
  set_attributes(module, function_);
  LLVMPositionBuilderAtEnd(entry_.get(), new_block());
  LLVMBasicBlockRef start = new_block();
  LLVMPositionBuilderBefore(entry_.get(), LLVMBuildBr(entry_.get(), start));
  LLVMPositionBuilderAtEnd(*this, start);
}

ValueRef Writer::slot(TypeRef type) const { return LLVMBuildAlloca(entry_.get(), type, ""); }

ValueRef Writer::offset(ValueRef pointer, ValueRef bytes) const {
  return LLVMBuildGEP2(*this, module_->integer(8), pointer, &bytes, 1, "");
}

ValueRef Writer::load(TypeRef type, ValueRef pointer, int64_t bytes) const {
  return LLVMBuildLoad2(*this, type, bytes == 0 ? pointer : offset(pointer, module_->i64(bytes)),
                        "");
}

ValueRef Writer::all_of(const std::vector<ValueRef>& conditions) const {
  ValueRef all = LLVMConstAllOnes(module_->integer(1));
  for (ValueRef condition : conditions) all = LLVMBuildAnd(*this, condition, all, "");
  return all;
}

ValueRef Writer::splat(ValueRef scalar, int lanes) const {
  if (lanes == 1) return scalar;
  ValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), lanes));
  ValueRef first = LLVMBuildInsertElement(*this, empty, scalar, module_->i32(0), "");
  return LLVMBuildShuffleVector(*this, first, empty,
                                LLVMConstNull(module_->type(DType::I32, lanes)), "");
}

ValueRef Writer::call(TypeRef result, ValueRef callee, std::vector<ValueRef> arguments) const {
  std::vector<TypeRef> types;
  types.reserve(arguments.size());
  for (ValueRef argument : arguments) types.push_back(LLVMTypeOf(argument));
  return LLVMBuildCall2(*this, LLVMFunctionType(result, types.data(), count_of(types), 0), callee,
                        arguments.data(), count_of(arguments), "");
}

ValueRef Writer::intrinsic(std::string_view name, std::vector<TypeRef> overloads,
                           std::vector<ValueRef> arguments) const {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  FERRULE_ASSERT(id != 0);
  ValueRef callee =
      LLVMGetIntrinsicDeclaration(module_->get(), id, overloads.data(), overloads.size());
  return call(LLVMGetReturnType(LLVMGlobalGetValueType(callee)), callee, std::move(arguments));
}

void Writer::branch(ValueRef condition, const Body& then, const Body& otherwise) const {
  LLVMBasicBlockRef yes = new_block();
  LLVMBasicBlockRef no = new_block();
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(*this, condition, yes, no);
  for (const auto& [block, body] : {std::pair(yes, &then), std::pair(no, &otherwise)}) {
    LLVMPositionBuilderAtEnd(*this, block);
    if (*body) (*body)();
    if (LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(*this)) == nullptr)
      LLVMBuildBr(*this, after);
  }
  LLVMPositionBuilderAtEnd(*this, after);
}

void Writer::loop(ValueRef begin, ValueRef end, const std::function<void(ValueRef)>& body,
                  bool is_hot) const {
  LLVMBasicBlockRef before = LLVMGetInsertBlock(*this);
  LLVMBasicBlockRef head = new_block();
  LLVMBuildBr(*this, head);
  LLVMPositionBuilderAtEnd(*this, head);
  ValueRef index = LLVMBuildPhi(*this, module_->integer(64), "");
  LLVMAddIncoming(index, &begin, &before, 1);
  body(index);
  ValueRef next = LLVMBuildNSWAdd(*this, index, module_->i64(1), "");
  LLVMBasicBlockRef latch = LLVMGetInsertBlock(*this);
  LLVMAddIncoming(index, &next, &latch, 1);
  LLVMBasicBlockRef after = new_block();
  ValueRef repeat = LLVMBuildCondBr(*this, compare(LLVMIntNE, next, end), head, after);
  LLVMPositionBuilderAtEnd(*this, after);
  if (!is_hot) return;

  // The register allocator weighs each use by how often LLVM thinks that it runs. By its own guess,
  // the constants of a long epilogue may outweigh the sums of the loop before it.
  constexpr int kTurns = 4096;
  constexpr std::string_view kKind = "prof";
  constexpr std::string_view kName = "branch_weights";
  LLVMContextRef context = module_->context();
  std::array weights{LLVMMDStringInContext2(context, kName.data(), kName.size()),
                     LLVMValueAsMetadata(module_->i32(kTurns)),
                     LLVMValueAsMetadata(module_->i32(1))};
  LLVMSetMetadata(
      repeat, LLVMGetMDKindIDInContext(context, kKind.data(), kKind.size()),
      LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, weights.data(), weights.size())));
}

}  // namespace ferrule::llvm_backend
