// Turns a program and its kernels' machine code into the files that users ship.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "codegen/llvm/imports.hpp"
#include "emit/linked_weights.hpp"
#include "emit/program.hpp"
#include "ferrule/compiler.hpp"
#include "runtime/formats/executable.hpp"
#include "runtime/formats/metadata.hpp"
#include "support/target.hpp"

namespace ferrule {

/// `objects` are relocatable ELF files that between them define every kernel's symbol.
CompiledModel package(const Program& program, std::span<const std::vector<std::byte>> objects,
                      const Target& target, Format format, std::string_view name,
                      const std::map<std::string, std::string>& state = {},
                      bool links_params = false,
                      const std::optional<ExternalImports>& external = {},
                      WeightUse use = WeightUse::Keep);

/// The same for bytecode, none of whose constants is late-bound yet.
CompiledModel package(formats::Executable executable, formats::Metadata metadata,
                      std::span<const std::vector<std::byte>> objects, const Target& target,
                      Format format, const std::optional<ExternalImports>& external = {},
                      WeightUse use = WeightUse::Keep);

struct Bytecode {
  formats::Executable executable;
  formats::Metadata metadata;
};

using Unlinked = std::variant<Program, Bytecode>;

/// A model as it was compiled for one target.
struct CompiledLevel {
  Target target;
  Unlinked model;
};

/// One artifact for several levels of an architecture, given with the lowest first. The symbols of
/// the others end in their formats::level_suffix.
CompiledModel package_levels(std::vector<CompiledLevel> levels,
                             std::span<const std::vector<std::byte>> objects, std::string_view name,
                             const std::map<std::string, std::string>& state = {},
                             const std::optional<ExternalImports>& external = {},
                             WeightUse use = WeightUse::Keep);

}  // namespace ferrule
