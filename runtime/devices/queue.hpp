// A GpuQueue on any Device: a stream, scratch memory, and the kernels' complaints.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/core/gpu.hpp"
#include "runtime/devices/copier.hpp"
#include "runtime/devices/replayer.hpp"
#include "runtime/devices/session.hpp"

namespace ferrule::runtime::devices {

class Queue final : public GpuQueue {
 public:
  Queue(Session& session, bool repeats);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() override;

  void begin(Pace pace) override;
  void finish() override;
  void abandon() noexcept override;

  GpuMemory allocate(uint64_t bytes) override;
  void copy(const DLTensor& from, const DLTensor& to) override;

  void launch(std::span<const PackedValue> arguments) override;
  void* take_scratch(uint64_t bytes) override;
  bool release_scratch(void* block) noexcept override;

 private:
  /// The queue keeps its own, since the launches that use one may not be on the stream yet.
  struct Scratch {
    Handle memory;
    uint64_t bytes = 0;
    bool is_taken = false;
  };

  /// A site, and a program that it launches.
  using Complainer = std::pair<uint64_t, const LoadedProgram*>;

  void read_launch(std::span<const PackedValue> arguments);
  void expect_complaints(const LoadedProgram& program);
  void throw_any_complaint();
  void submit();

  Session& session_;
  Device& device_;
  Pool& pool_;
  Handle own_stream_;
  void* stream_ = nullptr;  ///< The present run's.
  Pace pace_ = Pace::Waiting;
  uint64_t launches_ = 0;
  std::unique_ptr<Event> last_run_;
  bool is_last_run_pending_ = false;

  Copier copier_;
  std::optional<Replayer> replayer_;
  std::vector<Scratch> scratch_;
  Launch launch_;  ///< Kept for its memory.

  Handle complaint_;    ///< The word that kernels write to.
  uint32_t heard_ = 0;  ///< Its copy, which a download that has failed may still write to.
  bool is_complaint_clear_ = false;
  bool may_have_complaint_ = false;
  std::map<Complainer, uint32_t> complaint_numbers_;  ///< The first of each one's.
  uint32_t next_complaint_number_ = 1;
};

}  // namespace ferrule::runtime::devices
