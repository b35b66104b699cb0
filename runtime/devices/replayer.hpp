// Launches that repeat from run to run, sent to the device as graphs.
//
// The kernels' host functions run every time, and their launches are gathered here into batches: a
// batch is all that comes between two copies. One that has the same functions as in the last run
// becomes a graph. After that only the launches that differ are updated, such as those that take
// the caller's tensors, so a graph never holds an address that its run did not give.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/devices/device.hpp"

namespace ferrule::runtime::devices {

/// For one thread at a time.
class Replayer {
 public:
  explicit Replayer(Device& device) : device_(device) {}

  /// Starts a run, and forgets any launches that were not submitted.
  void rewind() noexcept { next_batch_ = waiting_count_ = 0; }

  void add(const Launch& launch);
  /// Queues the launches that have been added.
  void submit(void* stream);

 private:
  struct Batch {
    std::vector<Launch> launches;
    std::unique_ptr<LaunchGraph> graph;  ///< If there is one, it has those launches.
  };

  void replay(Batch& batch, std::span<const Launch> launches, void* stream);

  Device& device_;
  std::vector<Batch> batches_;
  size_t next_batch_ = 0;
  std::vector<Launch> waiting_;  ///< Those past the count are kept for their memory.
  size_t waiting_count_ = 0;
};

}  // namespace ferrule::runtime::devices
