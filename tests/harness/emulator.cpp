#include "tests/harness/emulator.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "runtime/formats/params.hpp"
#include "support/error.hpp"
#include "tests/harness/aarch64/runner.hpp"

namespace ferrule::harness {
namespace {

std::string path_for_children(const MappedFile& file) {
  return fmt::format("/proc/{}/fd/{}", getpid(), file.descriptor());
}

std::string output_of(const std::string& command) {
  FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  FERRULE_ASSERT(pipe != nullptr);
  std::string output;
  for (int byte; (byte = getc_unlocked(pipe)) != EOF;) output += static_cast<char>(byte);
  const int status = pclose(pipe);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kRefused) throw Error(output);
  if (status != 0) throw std::runtime_error(fmt::format("the emulator ends with {:#x}", status));
  return output;
}

}  // namespace

bool is_emulated(const Target& target) {
  return target.architecture != find_target("native").architecture;
}

std::vector<Array> run_emulated(std::span<const std::byte> artifact, const Target& target,
                                const std::vector<Array>& inputs, int threads) {
  std::vector<formats::Param> params;
  for (const Array& input : inputs) {
    params.push_back(
        {std::to_string(params.size()), {to_dlpack(input.dtype()), input.shape()}, input.bytes()});
  }
  const MappedFile model = MappedFile::in_memory(artifact, "model.so");
  const MappedFile blob = MappedFile::in_memory(formats::write_params(params), "inputs.bin");
  // The core is the oldest that has the target's features.
  const char* core = std::ranges::count(target.features, "dotprod") > 0 ? " -cpu cortex-a76" : "";
  const std::string results = output_of(
      fmt::format("exec {}{} '{}/bin/artifact_runner' {} {} {}", AARCH64_EMULATOR, core,
                  AARCH64_BUILD, path_for_children(model), path_for_children(blob), threads));

  std::vector<Array> outputs;
  for (const formats::Param& result : formats::read_params(bytes_of(results))) {
    outputs.emplace_back(from_dlpack(result.type.dtype).value(), result.type.shape);
    std::ranges::copy(result.data, outputs.back().bytes().begin());
  }
  return outputs;
}

}  // namespace ferrule::harness
