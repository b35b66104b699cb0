// lld, on objects that are in memory.
#include "codegen/llvm/link.hpp"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/raw_ostream.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <future>
#include <mutex>
#include <string>
#include <system_error>

#include "runtime/formats/files.hpp"

LLD_HAS_DRIVER(elf)

// lld 19 keeps its pointer to _GLOBAL_OFFSET_TABLE_ from run to run, and writes through the stale
// one. The header that declares the pointer is not installed.
namespace lld::elf {
class Defined;
struct ElfSym {
  static Defined* globalOffsetTable;
};
}  // namespace lld::elf

namespace ferrule {
namespace {

/// lld has global state. fork waits for the lock too, so that a child can link.
std::mutex linker_mutex;
[[maybe_unused]] const int kForkWaits = pthread_atfork(
    [] { linker_mutex.lock(); }, [] { linker_mutex.unlock(); }, [] { linker_mutex.unlock(); });

[[noreturn]] void fail_to_link() {
  fail("cannot link: {}", std::generic_category().message(errno));
}

std::string path_of(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// However many objects there are, an archive of them takes one file descriptor.
MappedFile archive_of(std::span<const std::span<const std::byte>> objects) {
  std::vector<llvm::NewArchiveMember> members;
  for (const std::span<const std::byte> object : objects) {
    members.emplace_back(llvm::MemoryBufferRef(text_of(object), "object.o"));
  }
  auto archive = llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NoSymtab,
                                            llvm::object::Archive::K_GNU, true, false);
  if (!archive) bug("archiving failed: {}", llvm::toString(archive.takeError()));
  return MappedFile::in_memory(bytes_of((*archive)->getBuffer()), "the kernels");
}

/// Collects what is written to a path. Given a regular file instead, LLVM would need a temporary
/// folder, and would install handlers for the process's signals to clean it up.
class Pipe {
 public:
  Pipe() {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) fail_to_link();
    contents_ = std::async(std::launch::async, [this] { return drain(); });
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    if (contents_.valid()) finish();
    close(ends_[0]);
  }

  std::string path() const { return path_of(ends_[1]); }

  std::vector<std::byte> finish() {
    close(ends_[1]);
    return contents_.get();
  }

 private:
  std::vector<std::byte> drain() const {
    std::vector<std::byte> result;
    std::array<std::byte, 1 << 16> chunk;
    for (ssize_t count;
         (count = TEMP_FAILURE_RETRY(read(ends_[0], chunk.data(), chunk.size()))) > 0;) {
      result.insert(result.end(), chunk.begin(), chunk.begin() + count);
    }
    return result;
  }

  std::array<int, 2> ends_{};
  std::future<std::vector<std::byte>> contents_;
};

/// A file in memory, through which a child process answers.
class Mailbox {
 public:
  Mailbox() : descriptor_(memfd_create("ferrule", MFD_CLOEXEC)) {
    if (descriptor_ < 0) fail_to_link();
  }
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  /// Leaves all of the bytes, or none.
  void post(std::span<const std::byte> bytes) const {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written != bytes.size() && ftruncate(descriptor_, 0) == 0)
      fail("there is not enough memory for the library");
  }

 private:
  int descriptor_;
};

std::optional<std::vector<std::byte>> run_linker(
    std::span<const std::span<const std::byte>> objects, std::vector<const char*> arguments,
    llvm::raw_ostream& messages) {
  const MappedFile archive = archive_of(objects);

  // The pipe is open only under the lock, since a child that inherited it would keep it from
  // ending.
  const std::lock_guard lock(linker_mutex);
  Pipe output;
  const std::string input_path = path_of(archive.descriptor());
  const std::string output_path = output.path();
  arguments.insert(arguments.begin(),
                   {"ld.lld", "--threads=1", "--whole-archive", input_path.c_str(),
                    "--no-whole-archive", "-o", output_path.c_str()});
  lld::elf::ElfSym::globalOffsetTable = nullptr;
  if (lld::lldMain(arguments, messages, messages, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    return std::nullopt;
  return output.finish();
}

/// lld ends its process on some damaged objects, so it gets one of its own.
std::vector<std::byte> link_in_child(std::span<const std::span<const std::byte>> objects,
                                     const std::vector<const char*>& arguments,
                                     const ExternalImports& external) {
  const Mailbox result;
  const Mailbox messages;
  const pid_t child = fork();
  if (child < 0) fail_to_link();
  if (child == 0) {
    llvm::raw_fd_ostream stream(messages.descriptor(), false, true);
    try {
      if (const auto linked = run_linker(objects, arguments, stream)) result.post(*linked);
    } catch (const std::exception& error) {
      stream << error.what();
    }
    _exit(0);
  }
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  const MappedFile linked(path_of(result.descriptor()));
  if (linked.bytes().empty()) {
    const MappedFile text(path_of(messages.descriptor()));
    throw Error(explain_link_failure(external, std::string(text.text())));
  }
  return {linked.bytes().begin(), linked.bytes().end()};
}

std::vector<std::byte> link(std::span<const std::span<const std::byte>> objects,
                            const std::vector<const char*>& arguments,
                            const std::optional<ExternalImports>& external) {
  initialize_llvm();
  if (external) return link_in_child(objects, arguments, *external);
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  std::optional<std::vector<std::byte>> linked = run_linker(objects, arguments, stream);
  if (!linked) bug("linking failed: {}", messages);
  return std::move(*linked);
}

}  // namespace

std::vector<std::byte> link_library(std::span<const std::span<const std::byte>> objects,
                                    std::string_view script,
                                    const std::optional<ExternalImports>& external) {
  const MappedFile script_file = MappedFile::in_memory(bytes_of(script), "the linker script");
  const std::string script_path = path_of(script_file.descriptor());
  std::vector<const char*> arguments({"--shared", "--no-undefined", "-Bsymbolic", "--strip-all",
                                      "--gc-sections", "--hash-style=gnu", "-znorelro",
                                      "-znoexecstack", "--script", script_path.c_str()});
  if (!external) return link(objects, arguments, external);

  std::vector<std::string> options{"--orphan-handling=error", "--eh-frame-hdr", "--as-needed",
                                   "--no-demangle"};
  for (const std::string& path : external->libraries) {
    options.push_back(path);
    options.push_back("--exclude-libs=" + std::filesystem::path(path).filename().string());
  }
  for (const std::string& folder : external->folders) options.push_back("--rpath=" + folder);
  for (const std::string& option : options) arguments.push_back(option.c_str());
  return link(objects, arguments, external);
}

std::vector<std::byte> link_object(std::span<const std::span<const std::byte>> objects,
                                   const std::optional<ExternalImports>& external) {
  return link(objects, {"--relocatable"}, external);
}

}  // namespace ferrule
