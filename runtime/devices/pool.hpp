// Device memory that is kept for reuse, since a driver takes long to give it and longer to take it
// back.
//
// A block belongs to the stream that it was allocated for, and only that stream gets it again. So
// it may be let go of while its work is still queued. One that a second stream has used goes back
// to the driver instead, which waits for them all.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/devices/device.hpp"

namespace ferrule::runtime::devices {

/// The size of block that serves a request. There are eight sizes for each power of two.
uint64_t block_bytes_for(uint64_t bytes);

/// Any thread may use it. It must outlive its blocks.
class Pool {
 public:
  explicit Pool(Device& device) : device_(device) {}

  Handle allocate(void* stream, uint64_t bytes);
  /// A block of just that size, which is never kept.
  Handle allocate_lasting(uint64_t bytes);

  /// Says that a stream uses the block at `buffer`, if that is one of the pool's.
  void note_use(void* stream, void* buffer);

  // Blocks are kept only while there are users, and all go when any leaves.
  void add_user();
  void remove_user() noexcept;

 private:
  struct Block {
    Handle memory;
    uint64_t bytes = 0;
    const void* stream = nullptr;  ///< Null once a second has used it.
  };
  using Key = std::pair<uintptr_t, uint64_t>;  ///< A stream and a size.

  Handle take_kept(const void* stream, uint64_t& bytes);
  void release(void* buffer) noexcept;
  /// False if there were none.
  bool drop_kept() noexcept;

  Device& device_;
  std::mutex mutex_;  ///< For all that follows. It is never held across a call to the driver.
  std::map<uintptr_t, Block> lent_;  ///< By address.
  std::multimap<Key, Handle> kept_;
  uint64_t lent_bytes_ = 0;
  uint64_t most_lent_bytes_ = 0;
  uint64_t kept_bytes_ = 0;
  size_t users_ = 0;
};

}  // namespace ferrule::runtime::devices
