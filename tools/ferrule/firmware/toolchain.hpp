// The programs that build firmware and run it: Arm's GCC and QEMU for a board, or the host's own C
// compiler. All of them work in one temporary folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "runtime/formats/process.hpp"
#include "tools/ferrule/firmware/board.hpp"

namespace ferrule::cli {

class Toolchain {
 public:
  struct Size {
    uint64_t flash_bytes = 0;  ///< Code, constants and the initial values of variables.
    uint64_t ram_bytes = 0;    ///< Variables.
  };

  /// Null is the host. Throws, naming the packages to install, if a program is missing.
  explicit Toolchain(const Board* board);

  const std::filesystem::path& folder() const { return folder_.path(); }

  /// Runs the C compiler with the target's flags, and throws with its messages if it fails.
  void compile(const Command& arguments) const;

  /// Links the harness with these objects, into a program for `execute`.
  void link(const Command& objects, const Command& harness_flags) const;

  /// Throws if the program faults, or is still running after so much processor time.
  void execute(uint64_t max_seconds) const;

  /// Of an object for a board.
  Size size_of(const std::string& object) const;

  /// The functions of the program for a board, by address, under the names that their source has.
  std::map<uint64_t, std::string> functions() const;

 private:
  ProcessResult run(const Command& command, uint64_t max_seconds = 0) const;

  const Board* board_;
  Command compiler_;
  TemporaryFolder folder_;
};

}  // namespace ferrule::cli
