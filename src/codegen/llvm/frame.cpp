#include "codegen/llvm/frame.hpp"

namespace ferrule::llvm_backend {

Frame::Frame(const Module& module, const loops::Function& function, const std::string& name,
             std::vector<TypeRef> parameters)
    : out(module, name, std::move(parameters)),
      environment{IndexEmitter(out), std::vector<ValueRef>(function.buffers.size())},
      offsets(function.buffers.size()),
      function_(function) {
  for (size_t i = 0; i < function.buffers.size() && function.device == kDLCPU; ++i) {
    if (const std::optional<Array>& contents = function.buffers[i].contents)
      environment.buffers[i] = module.data(fmt::format(".constant{}", i), contents->bytes());
  }
  environment.fail = [this](const std::string& complaint) { fail(out.module().text(complaint)); };
}

ValueRef Frame::call_hook(const char* name, TypeRef result, std::vector<ValueRef> arguments) const {
  const Module& module = out.module();
  ValueRef variable = LLVMGetNamedGlobal(module.get(), name);
  if (variable == nullptr) {
    variable = LLVMAddGlobal(module.get(), module.pointer(), name);
    LLVMSetInitializer(variable, LLVMConstNull(module.pointer()));
    LLVMSetLinkage(variable, LLVMWeakAnyLinkage);
    LLVMSetVisibility(variable, LLVMProtectedVisibility);
  }
  return out.call(result, out.load(module.pointer(), variable), std::move(arguments));
}

void Frame::fail(ValueRef complaint) const {
  call_hook("__TVMAPISetLastError", LLVMVoidTypeInContext(out.module().context()), {complaint});
  leave(-1);
}

void Frame::require(ValueRef condition, const std::string& complaint) const {
  out.branch(condition, {}, [&] { environment.fail(complaint); });
}

void Frame::allocate(bool for_call, bool for_thread) {
  using Scope = loops::Buffer::Scope;
  const Module& module = out.module();
  std::vector<std::pair<size_t, Sym>> places;
  Sym total = 0;
  for (size_t i = 0; i < function_.buffers.size(); ++i) {
    const loops::Buffer& buffer = function_.buffers[i];
    if (!(for_call && buffer.scope == Scope::Call) &&
        !(for_thread && buffer.scope == Scope::Thread))
      continue;
    places.emplace_back(i, total);
    total += padded_bytes(buffer);
  }
  if (places.empty()) return;
  ValueRef block =
      call_hook("__TVMBackendAllocWorkspace", module.pointer(),
                {module.i32(function_.device), module.i32(0),
                 environment.indices.value(max(total, 1)), module.i32(kDLUInt), module.i32(8)});
  require(LLVMBuildIsNotNull(out, block, ""),
          "there is not enough memory for a kernel's workspace");
  scratch_ = block;
  for (const auto& [buffer, offset] : places) {
    if (function_.device == kDLCPU) {
      environment.buffers[buffer] = environment.indices.address(block, DType::U8, offset);
    } else {
      environment.buffers[buffer] = block;
      offsets[buffer] = environment.indices.value(offset);
    }
  }
}

void Frame::leave(int status) const {
  const Module& module = out.module();
  if (scratch_ != nullptr) {
    call_hook("__TVMBackendFreeWorkspace", module.integer(32),
              {module.i32(function_.device), module.i32(0), scratch_});
  }
  LLVMBuildRet(out, module.i32(status));
}

}  // namespace ferrule::llvm_backend
