// The `ferrule` command: its flags, and how it ends.
#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <new>
#include <string>
#include <system_error>
#include <vector>

#include "ferrule/runtime.h"
#include "tools/ferrule/commands.hpp"

namespace ferrule::cli {
namespace {

constexpr int kMaxRuns = 10'000'000;

void add_shapes(CLI::App* command, std::vector<std::string>& shapes) {
  command->add_option("--shape", shapes, "Give an input's shape, as in image=1,3,224,224")
      ->type_name("NAME=EXTENTS")
      ->allow_extra_args(false);
}

void add_target(CLI::App* command, TargetArguments& target) {
  command
      ->add_option(
          "--target", target.name,
          "native (the default), auto, x86-64-v2, x86-64-v3, x86-64-v4, aarch64, cuda, cuda:sm_90 "
          "or opencl; x86-64-v3+vnni, x86-64-v4+vnni or aarch64+dotprod, for int8; several x86-64 "
          "levels, with commas between, of which loading picks the best; or cortex-m4, cortex-m55 "
          "or c, for firmware")
      ->type_name("TARGET");
  command->add_option("--place", target.placement, "Put the nodes that match on the cpu or the gpu")
      ->type_name("NODE=DEVICE")
      ->allow_extra_args(false);
  command->add_flag("--tensor-cores", target.tensor_cores,
                    "Multiply float16 on a GPU's tensor cores");
  command
      ->add_option("--ram-limit", target.ram_limit,
                   "The most that firmware's arena may take, as in 32768 or 32K")
      ->type_name("BYTES");
}

void add_limit(CLI::App* command, const char* flag, uint64_t& limit, const char* description) {
  command->add_option(flag, limit, description)
      ->type_name("N")
      ->group("Limits of the virtual machine")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
}

void add_model(CLI::App* command, ModelArguments& model) {
  command
      ->add_option("MODEL", model.path,
                   "A compiled file or folder, an ONNX or TFLite file or a composite description")
      ->type_name("")
      ->required();
  command->add_option("-i,--input", model.inputs, "Read an input from an .npy file")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  add_shapes(command, model.shapes);
  add_target(command, model.target);
  command->add_option("--threads", model.threads, "Threads to use (default: every core)")
      ->type_name("N")
      ->check(CLI::Range(1, FERRULE_MAX_THREADS).description(""));
  add_limit(command, "--max-call-depth", model.max_call_depth,
            "Calls in progress (default: 250000)");
  add_limit(command, "--max-memory-bytes", model.max_memory_bytes,
            "Memory of one run (default: half of what there is)");
  add_limit(command, "--max-steps", model.max_steps,
            "Turns of loops, and calls (default: 100000000)");
}

void add_timing(CLI::App* command, TimingArguments& timing) {
  add_model(command, timing.model);
  command->add_option("--runs", timing.runs, "Timed runs (default: two seconds' worth)")
      ->type_name("N")
      ->check(CLI::Range(1, kMaxRuns).description(""));
  command->add_flag("--json", timing.json, "Print JSON");
  command->footer(
      "Inputs that are not given are made up: random floats, or zeros.\n"
      "Their free sizes come from --shape, and from the inputs that are given.");
}

void add_compile(CLI::App& app, CompileArguments& arguments) {
  CLI::App* command =
      app.add_subcommand("compile", "Compile a model into one native file, or into C");
  command
      ->add_option("MODEL", arguments.source, "An ONNX or TFLite file or a composite description")
      ->type_name("")
      ->required();
  command->add_option("-o,--output", arguments.output, "The file or folder to write")
      ->type_name("PATH")
      ->required();
  add_target(command, arguments.target);
  add_shapes(command, arguments.shapes);
  command->add_option("--state", arguments.state, "Have instances feed an output back as an input")
      ->type_name("INPUT=OUTPUT")
      ->allow_extra_args(false);
  command->add_option("--executor", arguments.executor, "What runs the model (default: auto)")
      ->type_name("")
      ->check(CLI::IsMember({"auto", "graph", "vm"}));
  command
      ->add_option("--emit", arguments.emit,
                   "One file, a folder for TVM, one for the C runtime, or C for firmware "
                   "(default: c if the target is for firmware, and otherwise so)")
      ->type_name("")
      ->check(CLI::IsMember({"so", "tvm", "object", "c"}));
  command->add_flag("--link-params", arguments.link_params,
                    "Put a folder's weights with its kernels");
  command->add_flag("--no-winograd", arguments.no_winograd, "Sum every convolution directly");
  command->add_option("--tvm-version", arguments.tvm_version, "The TVM that is to run the folder")
      ->type_name("VERSION");
  command
      ->add_option("--name", arguments.name, "The prefix of the symbols, and of firmware's files")
      ->type_name("NAME");
  command->add_option("--dump-ir", arguments.dump_ir, "Write the IR after each step, as text")
      ->type_name("FOLDER");
  constexpr const char* kComposite = "For a composite description";
  command->add_option("--attr", arguments.attrs, "Override one of the schedule's choices")
      ->type_name("NAME=NUMBER")
      ->allow_extra_args(false)
      ->group(kComposite);
  command->add_flag("--no-cache", arguments.no_cache, "Neither read nor write the cache on disk")
      ->group(kComposite);
  command->callback([&] { compile_command(arguments); });
}

void add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App* command = app.add_subcommand("run", "Run a model on .npy files");
  add_model(command, arguments.model);
  command->add_option("-o,--output", arguments.output, "The .npz file that receives the outputs")
      ->type_name("FILE")
      ->required();
  command->footer("Firmware for a Cortex-M is built with arm-none-eabi-gcc, and runs under QEMU.");
  command->callback([&] { run_command(arguments); });
}

void add_bench(CLI::App& app, TimingArguments& arguments) {
  CLI::App* command = app.add_subcommand(
      "bench", "Measure a model's latency, or firmware's instructions and memory");
  add_timing(command, arguments);
  command->callback([&] { bench_command(arguments); });
}

void add_profile(CLI::App& app, TimingArguments& arguments) {
  CLI::App* command = app.add_subcommand("profile", "Measure each of a model's kernels");
  add_timing(command, arguments);
  command->add_option("--trace", arguments.trace, "Write a trace that Perfetto can open")
      ->type_name("FILE");
  command->callback([&] { profile_command(arguments); });
}

void add_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App* command = app.add_subcommand("inspect", "Describe a file that Ferrule reads or writes");
  command
      ->add_option("FILE", arguments.path,
                   "A compiled file, a source, a compiled folder or one of its files")
      ->type_name("")
      ->required();
  command->add_flag("--json", arguments.json, "Print JSON");
  command->add_option("--svg", arguments.svg, "Draw the fused graph and the memory plan")
      ->type_name("FILE");
  command->callback([&] { inspect_command(arguments); });
}

void add_verify(CLI::App& app, VerifyArguments& arguments, int& status) {
  constexpr int kDiffers = 2;
  CLI::App* command =
      app.add_subcommand("verify", "Compare the optimised code with the unoptimised");
  add_model(command, arguments.model);
  command->get_option("MODEL")->description("An ONNX or TFLite file");
  command->add_option("--against", arguments.against, "Compare with another engine instead")
      ->type_name("")
      ->check(CLI::IsMember({"onnxruntime"}));
  command
      ->add_option("--tolerance", arguments.tolerance,
                   "The relative error allowed in floats (default: 0.001 for float32)")
      ->type_name("X")
      ->check(CLI::Range(1e-30, 1e30).description(""));
  command->add_flag("--no-winograd", arguments.no_winograd, "Sum every convolution directly");
  command->footer(
      "Inputs that are not given are random, and the same each time.\nThe exit status is 2 if the "
      "results differ.");
  command->callback([&] { status = verify_command(arguments) ? 0 : kDiffers; });
}

/// Returns the exit status.
int dispatch(int argc, char** argv) {
  CLI::App app("Compiles a trained model into one small native file, and runs it.", "ferrule");
  app.set_version_flag("--version", std::string("ferrule ") + ferrule_version());
  app.require_subcommand(0, 1);

  CompileArguments compile;
  RunArguments run;
  TimingArguments timing;
  InspectArguments inspect;
  VerifyArguments verify;
  int status = 0;
  add_compile(app, compile);
  add_run(app, run);
  add_bench(app, timing);
  add_profile(app, timing);
  add_inspect(app, inspect);
  add_verify(app, verify, status);
  try {
    app.parse(argc, argv);
    // Checked last, so that a misspelt subcommand is reported by name.
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A subcommand");
  } catch (const CLI::Success& request) {
    app.exit(request);
  }
  if (std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
  return status;
}

}  // namespace
}  // namespace ferrule::cli

int main(int argc, char** argv) {
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, a tool that failed would seem to succeed.
  try {
    return ferrule::cli::dispatch(argc, argv);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "error: {}\nRun with --help to see the usage.\n", error.what());
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "error: out of memory\n");
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
  }
  return 1;
}
