// The subcommands of `ferrule`, and what each is given. Each has a file in commands/. They report
// bad input by throwing Error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ferrule::cli {

/// Where a source model is to run.
struct TargetArguments {
  std::string name = "native";
  std::vector<std::string> placement;  ///< Each is NODE=DEVICE.
  bool tensor_cores = false;
  std::optional<std::string> ram_limit;  ///< Bytes, perhaps with a unit.

  bool operator==(const TargetArguments&) const = default;
};

struct CompileArguments {
  std::string source;
  std::string output;
  TargetArguments target;
  std::vector<std::string> shapes;  ///< Each is NAME=EXTENT,EXTENT,...
  std::vector<std::string> state;   ///< Each is INPUT=OUTPUT.
  std::string executor = "auto";
  std::string emit;  ///< Empty for what suits the target.
  bool link_params = false;
  bool no_winograd = false;
  std::string tvm_version;
  std::string name = "default";
  std::string dump_ir;
  // For composite descriptions only.
  std::vector<std::string> attrs;  ///< Each is NAME=NUMBER.
  bool no_cache = false;
};

/// What to run, and on what.
struct ModelArguments {
  std::string path;
  std::vector<std::string> inputs;  ///< Each is NAME=FILE.
  std::vector<std::string> shapes;
  TargetArguments target;
  int threads = 0;
  // The virtual machine's limits. Zero takes the default.
  uint64_t max_call_depth = 0;
  uint64_t max_memory_bytes = 0;
  uint64_t max_steps = 0;
};

struct RunArguments {
  ModelArguments model;
  std::string output;
};

struct TimingArguments {
  ModelArguments model;
  int runs = 0;  ///< Zero means as many as fit in a few seconds.
  bool json = false;
  std::string trace;  ///< For `profile` only.
};

struct VerifyArguments {
  ModelArguments model;
  std::string against;   ///< Empty for the unoptimised code.
  double tolerance = 0;  ///< Zero chooses it by the model's types.
  bool no_winograd = false;
};

struct InspectArguments {
  std::string path;
  bool json = false;
  std::string svg;
};

void compile_command(const CompileArguments& arguments);
void run_command(const RunArguments& arguments);
void bench_command(const TimingArguments& arguments);
void profile_command(const TimingArguments& arguments);
void inspect_command(const InspectArguments& arguments);
/// Returns whether the results agree.
bool verify_command(const VerifyArguments& arguments);

}  // namespace ferrule::cli
