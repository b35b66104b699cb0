// The command reaches the compiler through a small module that it opens on first use, so that
// running a compiled model never maps LLVM.
#pragma once

#include <filesystem>

#include "ferrule/composite.hpp"
#include "ferrule/verify.hpp"

namespace ferrule::cli {

struct CompilerModule {
  CompiledModel (*compile)(const std::filesystem::path&, const CompileOptions&);
  void (CompiledModel::*save)(const std::filesystem::path&) const;
  SourceDescription (*describe_source)(const std::filesystem::path&);
  CompiledKernel (*compile_kernel)(const KernelSource&, const KernelOptions&);
  KernelDescription (*describe_kernel)(const KernelSource&);
  Verdict (*verify_source)(const std::filesystem::path&, const CompileOptions&,
                           const VerifyOptions&);
};

}  // namespace ferrule::cli
