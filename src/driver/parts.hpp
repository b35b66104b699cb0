// A static model between code generation and linking, from which the files of any format are made.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/llvm/imports.hpp"
#include "driver/kernels.hpp"
#include "emit/linked_weights.hpp"
#include "emit/program.hpp"
#include "ferrule/compiler.hpp"
#include "support/target.hpp"

namespace ferrule {

/// Refuses a format that the target cannot load, or that has no place for the state.
void check_format(Format format, const Target& target,
                  const std::map<std::string, std::string>& state);

struct GraphLinker {
  Program program;
  std::vector<std::vector<std::byte>> objects;
  Target target;
  std::string name;
  std::map<std::string, std::string> state;
  std::optional<ExternalImports> imports;

  CompiledModel link(Format format, bool links_params, WeightUse use = WeightUse::Keep) const;
};

/// `kernels` are the program's. The result keeps the linker alive.
std::shared_ptr<const GraphParts> describe_parts(std::shared_ptr<const GraphLinker> linker,
                                                 const KernelSet& kernels);

}  // namespace ferrule
