#include "runtime/devices/probe.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string>

#include "ferrule/error.hpp"
#include "runtime/devices/cuda_api.hpp"
#include "runtime/devices/opencl_api.hpp"

namespace ferrule::runtime {
namespace {

using namespace devices;

constexpr unsigned kProbeSeconds = 30;

bool has_opencl_gpu() noexcept try {
  return opencl::preferred_device(opencl::list_devices()).has_value();
} catch (const std::exception&) {
  return false;
}

/// The answer comes through a pipe, since a program that ignores SIGCHLD gets no exit status.
bool holds_in_child(bool (*question)()) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return question();
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGALRM, SIG_DFL);
    alarm(kProbeSeconds);
    const bool answer = question();
    _exit(write(ends[1], &answer, sizeof(answer)) > 0 ? 0 : 1);
  }
  bool answer = child < 0 && question();
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (child > 0 && read(ends[0], &answer, sizeof(answer)) <= 0) answer = false;
  for (const int end : ends) close(end);
  return answer;
}

/// Listing OpenCL's devices starts their drivers' threads. The runtime would know nothing of those,
/// and would wait for them for ever after a fork. So a child lists them, once for each choice.
bool has_opencl_gpu_apart() {
  struct Answer {
    std::string choice;
    bool has_gpu;
  };
  // An answer is never freed, since another thread may be reading it.
  static constinit std::atomic<const Answer*> last = nullptr;
  const char* variable = std::getenv(opencl::kChoiceVariable);
  const std::string choice = variable != nullptr ? variable : "";
  const Answer* answer = last;
  if (answer == nullptr || answer->choice != choice)
    last = answer = new Answer{choice, holds_in_child(has_opencl_gpu)};
  return answer->has_gpu;
}

}  // namespace

std::optional<FoundGpu> find_cuda_gpu() try {
  return FoundGpu{kDLCUDA, cuda::describe(0).architecture};
} catch (const Error&) {
  return std::nullopt;
}

std::optional<FoundGpu> find_opencl_gpu() {
  const bool is_found = opencl::is_loaded() ? has_opencl_gpu() : has_opencl_gpu_apart();
  return is_found ? std::optional(FoundGpu{kDLOpenCL}) : std::nullopt;
}

std::optional<FoundGpu> find_gpu() {
  const std::optional<FoundGpu> found = find_cuda_gpu();
  return found ? found : find_opencl_gpu();
}

}  // namespace ferrule::runtime
