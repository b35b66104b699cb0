// The differential harness for C: builds it with every warning as an error, and runs it between
// guards.
#pragma once

#include <string>

#include "ferrule/compiler.hpp"
#include "tests/harness/differential.hpp"

namespace ferrule::harness {

enum class Where : uint8_t {
  Host,   ///< Under the sanitizers. A Cortex-M's instructions are then plain arithmetic.
  Board,  ///< The emulated core of the target.
};

CompiledModel compile_c(const Graph& graph, const std::string& target, uint64_t ram_limit = 0);

/// What the compiler says is the smallest arena.
uint64_t least_ram(const Graph& graph, const std::string& target);

/// Throws Error if the program does not build, or does not end with 0.
std::vector<Array> run_c(const CompiledModel& model, const Case& example, Where where);

/// What goes wrong, if anything.
std::optional<std::string> find_fault_in_c(const Case& example, const std::string& target,
                                           Where where, bool takes_least_ram = false);

/// Runs a shell command in a folder, and throws Error with its output if it fails.
void run_in(const std::filesystem::path& folder, const std::string& command);

}  // namespace ferrule::harness
