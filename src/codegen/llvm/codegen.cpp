#include "codegen/llvm/codegen.hpp"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <algorithm>
#include <span>

#include "codegen/llvm/link.hpp"
#include "codegen/llvm/packed_function.hpp"

namespace ferrule::llvm_backend {
namespace {

/// The schedule has done the vectorising and unrolling. What is left is to put registers in SSA
/// form and to share and hoist the address arithmetic.
constexpr const char* kPasses =
    "function(sroa,early-cse,simplifycfg,loop-mssa(licm),early-cse,adce)";

using Machine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;
using Message = Owned<char*, LLVMDisposeMessage>;

/// Past this many arguments, LLVM's usual scheduler and register allocator take quadratic time.
constexpr size_t kManyArguments = 256;

/// A kernel with no loop, such as a dynamic model's shape arithmetic, gains little from them.
LLVMCodeGenOptLevel level_for(const loops::Function& function) {
  const bool is_straight = std::ranges::none_of(function.body, [](const loops::Statement& each) {
    return std::holds_alternative<loops::For>(each.kind) ||
           std::holds_alternative<loops::If>(each.kind);
  });
  return is_straight && function.arguments.size() > kManyArguments ? LLVMCodeGenLevelNone
                                                                   : LLVMCodeGenLevelDefault;
}

Machine make_machine(const Target& target, LLVMCodeGenOptLevel level) {
  initialize_llvm();
  const auto [triple, cpu] = platform_of(target.architecture);
  LLVMTargetRef backend = nullptr;
  char* error = nullptr;
  if (LLVMGetTargetFromTriple(triple, &backend, &error) != 0) bug("{}", Message(error).get());
  // The code may use exactly the features that the artifact's header demands.
  std::string features;
  for (const std::string& feature : target.features)
    features += (features.empty() ? "+" : ",+") + feature;
  // This is no instruction set, but a fact of every core with AVX-512.
  if (target.has("avx512f")) features += ",+fast-variable-crosslane-shuffle";
  const bool is_firmware = target.architecture == Architecture::CortexM;
  return Machine(LLVMCreateTargetMachine(backend, triple, cpu, features.c_str(), level,
                                         is_firmware ? LLVMRelocStatic : LLVMRelocPIC,
                                         LLVMCodeModelSmall));
}

std::string emit(LLVMTargetMachineRef machine, LLVMModuleRef module, LLVMCodeGenFileType type) {
  LLVMMemoryBufferRef buffer = nullptr;
  char* error = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &error, &buffer) != 0)
    bug("{}", Message(error).get());
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owner(buffer);
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

void verify_and_optimize(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  char* text = nullptr;
  const bool broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &text) != 0;
  const Message complaint(text);
  if (broken) bug("{}", complaint.get());
  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
      LLVMCreatePassBuilderOptions());
  if (LLVMErrorRef error = LLVMRunPasses(module, kPasses, machine, options.get())) {
    bug("{}", Owned<char*, LLVMDisposeErrorMessage>(LLVMGetErrorMessage(error)).get());
  }
}

}  // namespace

ObjectCode generate(const loops::Function& function, const std::string& symbol,
                    const Target& target, bool with_text, const std::optional<Callee>& callee) {
  const Machine machine = make_machine(target, level_for(function));
  const Module module(symbol, target);
  LLVMSetTarget(module.get(), platform_of(target.architecture).triple);
  const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(
      LLVMCreateTargetDataLayout(machine.get()));
  LLVMSetModuleDataLayout(module.get(), layout.get());

  c_backend::DeviceCode device_code;
  if (target.gpu && function.device != kDLCPU)
    device_code = c_backend::generate(function, symbol, *target.gpu);
  define_packed_function(module, function, symbol, callee, device_code);
  verify_and_optimize(module.get(), machine.get());

  ObjectCode code;
  if (with_text) {
    code.device_source = std::move(device_code.source);
    code.llvm_ir = Message(LLVMPrintModuleToString(module.get())).get();
    // Emitting changes a module, so the listing comes from a copy.
    const Owned<LLVMModuleRef, LLVMDisposeModule> copy(LLVMCloneModule(module.get()));
    code.assembly = emit(machine.get(), copy.get(), LLVMAssemblyFile);
  }
  const std::string object = emit(machine.get(), module.get(), LLVMObjectFile);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(object));
  code.elf.assign(bytes.begin(), bytes.end());
  return code;
}

}  // namespace ferrule::llvm_backend
