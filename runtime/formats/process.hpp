// Other programs, which are started with no shell, and folders for what passes to and from them.
// The compiler and the command use this. The runtime does not, and links none of it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "ferrule/error.hpp"

namespace ferrule {

/// An empty folder with an absolute path. It is removed with all that it then holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// A program, which is looked for on the PATH, and its arguments.
using Command = std::vector<std::string>;

struct ProcessOptions {
  std::filesystem::path folder;  ///< Where it runs. Empty for the current folder.
  /// If not zero, it gets SIGKILL after this much processor time, which a busy machine does not
  /// use up as it would a deadline.
  uint64_t max_cpu_seconds = 0;
  std::vector<std::string> variables;  ///< As NAME=value, beside those of this process.
};

struct ProcessResult {
  int status = 0;      ///< What it exited with.
  int signal = 0;      ///< What killed it instead, if not zero.
  std::string output;  ///< Standard output and standard error, without their last newlines.

  bool succeeded() const { return status == 0 && signal == 0; }
};

/// The message is the system's reason alone.
struct CannotStart : Error {
  using Error::Error;
};

/// Waits for it to end. It has no standard input. A process that ignores SIGCHLD sees it succeed.
ProcessResult run_process(Command command, const ProcessOptions& options = {});

}  // namespace ferrule
