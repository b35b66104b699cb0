#include "tools/ferrule/firmware/toolchain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <sstream>
#include <string_view>
#include <utility>

#include "runtime/formats/files.hpp"

namespace ferrule::cli {
namespace {

constexpr const char* kCrossCompiler = "arm-none-eabi-gcc";
constexpr const char* kEmulator = "qemu-system-arm";
/// An instruction takes one nanosecond of the board's time, and nothing else takes any.
constexpr std::string_view kEmulatorFlags =
    "-nodefaults -display none -semihosting -icount shift=0,sleep=off -kernel program";
constexpr size_t kMaxMessageBytes = 2000;

/// The files of harness/, by name.
constexpr auto kHarness = std::to_array<std::pair<const char*, std::string_view>>({
#include "harness.inc"
});

Command words_of(std::string_view text) {
  std::istringstream words{std::string(text)};
  return {std::istream_iterator<std::string>(words), {}};
}

Command operator+(Command command, const Command& more) {
  command.insert(command.end(), more.begin(), more.end());
  return command;
}

Command compiler_for(const Board* board) {
  if (board) return Command{kCrossCompiler} + words_of(board->gcc_flags);
  const char* chosen = std::getenv("CC");
  const Command command = words_of(chosen ? chosen : "");
  return (command.empty() ? Command{"cc"} : command) + Command{"-fPIC"};
}

Error lacking(const Board* board, std::string_view what) {
  if (!board) return Error(fmt::format("{}; install a C compiler, or name one in CC", what));
  return Error(
      fmt::format("{}; running for {} needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi "
                  "and qemu-system-arm, or their like",
                  what, board->target));
}

/// The first of a program's messages say the most.
std::string_view start_of(std::string_view output) {
  if (output.size() <= kMaxMessageBytes) return output;
  return output.substr(0, std::min(output.rfind('\n', kMaxMessageBytes), kMaxMessageBytes));
}

}  // namespace

Toolchain::Toolchain(const Board* board) : board_(board), compiler_(compiler_for(board)) {
  if (board_) {
    run({kEmulator, "--version"});
    // GCC answers with the bare name if it has no such file.
    if (run(compiler_ + Command{"-print-file-name=rdimon.specs"}).output == "rdimon.specs")
      throw lacking(board_, fmt::format("{} has no C library", kCrossCompiler));
  }
  for (const auto& [name, text] : kHarness) write_file(folder() / name, text);
}

ProcessResult Toolchain::run(const Command& command, uint64_t max_seconds) const {
  try {
    return run_process(command, {folder(), max_seconds});
  } catch (const CannotStart& error) {
    throw lacking(board_, fmt::format("cannot start {}: {}", command.front(), error.what()));
  }
}

void Toolchain::compile(const Command& arguments) const {
  const ProcessResult result = run(compiler_ + Command{"-std=c99", "-O3"} + arguments);
  if (result.succeeded()) return;
  throw Error(
      fmt::format("{} cannot build the firmware:\n{}", compiler_.front(), start_of(result.output)));
}

void Toolchain::link(const Command& objects, const Command& harness_flags) const {
  const Command files = harness_flags + objects + Command{"main.c", "-o", "program"};
  if (!board_) return compile(files + Command{"host.c"});
  compile(files +
          Command{"board.c", "--specs=rdimon.specs", "-nostartfiles",
                  "-Wl,--entry=0,--section-start=.vectors=0",
                  fmt::format("-Wl,-Ttext={:#x}", board_->memory_address),
                  fmt::format("-Wl,--defsym=board_counter={:#x}", board_->counter_address)});
}

void Toolchain::execute(uint64_t max_seconds) const {
  const Command command =
      board_ ? Command{kEmulator, "-M", std::string(board_->machine)} + words_of(kEmulatorFlags)
             : Command{folder() / "program"};
  const ProcessResult result = run(command, max_seconds);
  if (result.succeeded()) return;
  if (result.signal == SIGKILL) {
    throw Error(
        fmt::format("the firmware did not finish in {} seconds, and was stopped", max_seconds));
  }
  std::string cause;
  std::istringstream lines{std::string(start_of(result.output))};
  for (std::string line; std::getline(lines, line);) {
    // QEMU warns in every run that the board's network is not connected.
    if (line.find("has no peer") == std::string::npos) cause += (cause.empty() ? "" : "\n") + line;
  }
  if (cause.empty())
    cause = result.signal != 0 ? strsignal(result.signal) : fmt::format("status {}", result.status);
  throw Error(fmt::format("the firmware stopped: {}", cause));
}

Toolchain::Size Toolchain::size_of(const std::string& object) const {
  const ProcessResult result = run({"arm-none-eabi-size", object});
  std::istringstream table(result.output);
  std::string heading;
  uint64_t text = 0;
  uint64_t data = 0;
  uint64_t bss = 0;
  if (!(std::getline(table, heading) >> text >> data >> bss))
    throw Error(fmt::format("cannot measure the firmware: {}", start_of(result.output)));
  return {text + data, data + bss};
}

std::map<uint64_t, std::string> Toolchain::functions() const {
  std::istringstream table(run({"arm-none-eabi-nm", "--defined-only", "program"}).output);
  std::map<uint64_t, std::string> functions;
  uint64_t address = 0;
  for (std::string kind, name; table >> std::hex >> address >> kind >> name;) {
    // GCC names a specialised copy as in dense_3.constprop.0.
    if (kind == "t" || kind == "T" || kind == "W")
      functions[address] = name.substr(0, name.find('.'));
  }
  return functions;
}

}  // namespace ferrule::cli
