// The controls of a mock of CUDA's driver, which is as strict as CUDA's rules allow.
//
// Its addresses cannot be read by the host, and are never reused. Work runs only when something
// waits for it, and then only what that must follow, so a missing order gives a wrong result.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/devices/cuda_api.hpp"

namespace ferrule::test::mock {

struct Controls {
  std::vector<int> architectures{90, 86, 75, 120};  ///< Of its devices.
  int start_status = 0;
  int load_status = 0;
  uint64_t memory_bytes = 1 << 30;
  /// The call that fails, counting from 1 among those that can. Zero for none.
  int calls_until_failure = 0;

  std::vector<std::string> misuses;  ///< What a real driver would fail, or crash on.
  std::string last_code;             ///< Of the last module.
  std::string own_code;              ///< Of the runtime's own module, once that has been loaded.
  int objects = 0;                   ///< Blocks, streams, events, modules and graphs that exist.
  int queued = 0;                    ///< Work that has not run.
  int allocations = 0;
  int uploads = 0;
  int downloads = 0;
  int copies = 0;
  int modules_loaded = 0;
  int launches = 0;  ///< Outside graphs.
  int graph_launches = 0;
  int graphs_made = 0;
  int node_updates = 0;
};

#pragma GCC visibility push(default)

Controls& controls();

/// One of the caller's, which follows no other.
void* make_stream(int device = 0);
/// Runs what is left in it, and destroys it.
void finish_stream(void* stream);

/// How many contexts the thread has pushed.
size_t context_depth();

/// What each kernel takes on the mock's clock.
constexpr int64_t kKernelNanoseconds = 250'000;

#pragma GCC visibility pop

}  // namespace ferrule::test::mock
