// Compiling, for every subcommand that takes a source model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/composite.hpp"
#include "ferrule/verify.hpp"
#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/file_kind.hpp"

namespace ferrule::cli {

std::vector<std::string> names_of(const auto& signature) {
  std::vector<std::string> names;
  for (const auto& tensor : signature) names.push_back(tensor.name);
  return names;
}

/// The NAME of a NAME=VALUE. Both may contain '=', so the longest of the model's names that fits is
/// it.
std::optional<std::string> leading_name(std::string_view value,
                                        const std::vector<std::string>& names);

/// Parses the values of --shape.
std::map<std::string, std::vector<int64_t>> parse_shapes(const std::vector<std::string>& values);

/// Throws if a flag is given that does not apply to this kind of source.
void refuse_flag(bool is_given, std::string_view flag, const std::string& source, FileKind kind);

/// Compiles, showing progress if standard error is a terminal.
CompiledModel compile_source(const std::filesystem::path& path, const TargetArguments& target,
                             CompileOptions options);

/// The same for ferrule::verify_source.
Verdict check_source(const std::filesystem::path& path, const TargetArguments& target,
                     CompileOptions options, const VerifyOptions& how);

void save(const CompiledModel& model, const std::filesystem::path& path);

SourceDescription read_source(const std::filesystem::path& path);

CompiledKernel compile_description(const std::filesystem::path& path, const TargetArguments& target,
                                   KernelOptions options);
KernelDescription read_description(const std::filesystem::path& path);

}  // namespace ferrule::cli
