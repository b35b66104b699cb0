// The calling convention of a kernel: TVM's packed signature, and its hooks for threads, scratch
// memory and errors.
#pragma once

#include <string>

#include "codegen/c/device_code.hpp"
#include "codegen/llvm/codegen.hpp"
#include "codegen/llvm/module.hpp"
#include "loops/ir.hpp"

namespace ferrule::llvm_backend {

void define_packed_function(const Module& module, const loops::Function& function,
                            const std::string& symbol, const std::optional<Callee>& callee,
                            const c_backend::DeviceCode& device_code);

}  // namespace ferrule::llvm_backend
