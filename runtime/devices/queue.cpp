#include "runtime/devices/queue.hpp"

#include <algorithm>

#include "runtime/core/tensor.hpp"

namespace ferrule::runtime::devices {
namespace {

/// Enough for an image, or for many small inputs. Copying more costs as much as waiting does.
constexpr uint64_t kStagingBytes = 1 << 20;

/// A loop could otherwise queue without end, and could not be interrupted.
constexpr uint64_t kLaunchesBetweenWaits = 4096;

/// The program, its size, the entry and the blocks.
constexpr size_t kLeadingArguments = 4;

uint64_t word_for(const Handle& memory) { return reinterpret_cast<uintptr_t>(memory.get()); }

/// For waits that have nobody to report to. Work that has failed is over too.
template <class Wait>
void try_to(const Wait& wait) noexcept try {
  wait();
} catch (const std::exception&) {
  return;
}

}  // namespace

Queue::Queue(Session& session, bool repeats)
    : session_(session),
      device_(*session.resources().device),
      pool_(session.resources().pool),
      own_stream_(device_.make_stream()),
      last_run_(device_.make_event()),
      copier_(session.resources(), kStagingBytes) {
  if (repeats && device_.has_graphs()) replayer_.emplace(device_);
}

Queue::~Queue() {
  if (is_last_run_pending_) try_to([&] { last_run_->wait(); });
}

void Queue::begin(Pace pace) {
  refuse_if_forked();
  void* callers = session_.gpu().stream();
  if (callers != nullptr && pace == Pace::Timed) device_.wait(std::exchange(callers, nullptr));
  stream_ = callers != nullptr ? callers : own_stream_.get();
  pace_ = callers == nullptr && pace == Pace::Ahead ? Pace::Waiting : pace;
  if (callers == nullptr) device_.follow_default_stream(stream_);
  if (is_last_run_pending_) last_run_->hold_back(stream_);
  if (replayer_) replayer_->rewind();
  launches_ = 0;
  elapsed_ns = 0;
}

void Queue::finish() {
  submit();
  throw_any_complaint();
  if (pace_ == Pace::Ahead) {
    last_run_->record(stream_);
  } else {
    device_.wait(stream_);
    copier_.note_idle();
  }
  is_last_run_pending_ = pace_ == Pace::Ahead;
}

void Queue::abandon() noexcept {
  try_to([&] { device_.wait(stream_); });
  for (Scratch& scratch : scratch_) scratch.is_taken = false;
  if (std::exchange(may_have_complaint_, false)) is_complaint_clear_ = false;
}

void Queue::submit() {
  if (replayer_) replayer_->submit(stream_);
}

GpuMemory Queue::allocate(uint64_t bytes) { return pool_.allocate(stream_, bytes); }

void Queue::copy(const DLTensor& from, const DLTensor& to) {
  submit();
  copier_.copy(stream_, from, to);
  if (!is_gpu(to.device)) throw_any_complaint();
}

void Queue::launch(std::span<const PackedValue> arguments) {
  read_launch(arguments);
  if (pace_ == Pace::Timed) {
    elapsed_ns += device_.time(stream_, launch_);
  } else if (replayer_) {
    replayer_->add(launch_);
  } else {
    device_.launch(stream_, launch_);
    if (++launches_ % kLaunchesBetweenWaits == 0) device_.wait(stream_);
  }
}

/// formats::kLaunchFunction says what the arguments are.
void Queue::read_launch(std::span<const PackedValue> arguments) {
  if (arguments.size() < kLeadingArguments) refuse("it launches with too few arguments");
  const LoadedProgram& program =
      session_.program({static_cast<const std::byte*>(arguments[0].pointer),
                        static_cast<size_t>(arguments[1].integer)});
  const auto position = static_cast<size_t>(arguments[2].integer);
  if (position >= program.source.entries.size() || arguments[3].integer < 1)
    refuse("it launches ", arguments[3].integer, " blocks of entry ", position, " of its program");
  const formats::DeviceProgram::Entry& entry = program.source.entries[position];
  std::span rest = arguments.subspan(kLeadingArguments);
  if (rest.size() != size_t{2} * entry.buffers + entry.sizes)
    refuse("it launches '", entry.name, "' with the wrong number of arguments");

  launch_.function = program.module.functions[position].get();
  launch_.blocks = arguments[3].integer;
  launch_.threads = entry.threads;
  launch_.buffers.clear();
  launch_.words.clear();
  launch_.complaint_number = 0;
  for (; rest.size() > entry.sizes; rest = rest.subspan(2))
    launch_.buffers.push_back({rest[0].pointer, static_cast<uint64_t>(rest[1].integer)});
  for (const PackedValue size : rest) launch_.words.push_back(size.integer);
  if (program.constants) launch_.words.push_back(word_for(program.constants));
  if (!program.source.complaints.empty()) expect_complaints(program);
}

/// A site keeps its numbers from run to run, so its launches stay the same.
void Queue::expect_complaints(const LoadedProgram& program) {
  if (!is_complaint_clear_) {
    constexpr uint32_t kNone = 0;
    if (!complaint_) complaint_ = pool_.allocate_lasting(sizeof(kNone));
    copier_.upload(stream_, &kNone, {complaint_.get()}, sizeof(kNone));
    is_complaint_clear_ = true;
  }
  const auto [known, is_new] =
      complaint_numbers_.try_emplace({site, &program}, next_complaint_number_);
  if (is_new) next_complaint_number_ += program.source.complaints.size();
  launch_.words.push_back(word_for(complaint_));
  launch_.complaint_number = known->second;
  may_have_complaint_ = true;
}

void Queue::throw_any_complaint() {
  if (!may_have_complaint_) return;
  device_.download(stream_, {complaint_.get()}, &heard_, sizeof(heard_));
  if (heard_ == 0) {
    may_have_complaint_ = false;
    return;
  }
  for (const auto& [complainer, first] : complaint_numbers_) {
    const auto& complaints = complainer.second->source.complaints;
    if (heard_ - first < complaints.size())
      throw GpuComplaint(std::string(complaints[heard_ - first]), complainer.first);
  }
  refuse("a kernel has written outside its tensors");
}

/// The smallest block that is large enough serves. Failing that, a new one replaces the largest.
void* Queue::take_scratch(uint64_t bytes) {
  auto found = std::ranges::find_if(
      scratch_, [&](const Scratch& it) { return !it.is_taken && it.bytes >= bytes; });
  if (found == scratch_.end()) {
    const auto spare =
        std::ranges::find(scratch_.rbegin(), scratch_.rend(), false, &Scratch::is_taken);
    if (spare != scratch_.rend()) {
      submit();
      scratch_.erase(std::prev(spare.base()));
    }
    const uint64_t size = block_bytes_for(bytes);
    found = scratch_.insert(std::ranges::lower_bound(scratch_, size, {}, &Scratch::bytes),
                            {pool_.allocate_lasting(size), size});
  }
  found->is_taken = true;
  return found->memory.get();
}

bool Queue::release_scratch(void* block) noexcept {
  for (Scratch& scratch : scratch_) {
    if (scratch.memory.get() == block) return std::exchange(scratch.is_taken, false);
  }
  return false;
}

}  // namespace ferrule::runtime::devices
