#include "emit/firmware/plan.hpp"

#include <algorithm>

#include "support/arithmetic.hpp"

namespace ferrule::firmware {
namespace {

/// Addresses are sums of int32.
constexpr int64_t kMaxArenaBytes = 1 << 30;
/// Each plan that is tried needs at least this part less than the one before.
constexpr int64_t kLeastGain = 256;

int64_t aligned(int64_t bytes) { return round_up(bytes, kAlignment); }

Plan place(const Network& network, std::vector<Step> steps) {
  std::vector<int> step_of;
  for (int step = 0; step < steps.size(); ++step) step_of.resize(steps[step].last + 1, step);

  std::vector<Lifetime> blocks;
  std::vector<Overlap> overlaps;
  std::map<TensorId, int> block_of;
  std::vector<size_t> scratch_blocks;
  for (int number = 0; number < steps.size(); ++number) {
    const Step& step = steps[number];
    for (int layer = step.first; layer <= step.last; ++layer) {
      const TensorId id = network.layers[layer].output();
      if (network.tensors[id].is_port) continue;
      block_of[id] = static_cast<int>(blocks.size());
      blocks.push_back(
          {number, step_of[network.tensors[id].last], aligned(step.bytes_of(network, id))});
    }
    scratch_blocks.push_back(blocks.size());
    blocks.push_back({number, number, step.scratch_bytes});
    for (const auto& [input, output, lead] : step.overlaps)
      overlaps.push_back({block_of.at(input), block_of.at(output), lead});
  }
  const std::optional<std::vector<int64_t>> offsets = pack(blocks, overlaps);
  if (!offsets) fail("too many tensors are in use at once to plan an arena for them");

  Plan plan{.steps = std::move(steps), .arena_bytes = kArenaAlignment};
  plan.places.resize(network.tensors.size());
  for (const auto& [tensor, block] : block_of)
    plan.places[tensor] = {(*offsets)[block], blocks[block]};
  for (const size_t block : scratch_blocks) plan.scratch_offsets.push_back((*offsets)[block]);
  for (size_t block = 0; block < blocks.size(); ++block) {
    plan.arena_bytes = std::max(plan.arena_bytes,
                                round_up((*offsets)[block] + blocks[block].bytes, kArenaAlignment));
  }
  return plan;
}

/// Divides the layers into steps.
class StepChooser {
 public:
  StepChooser(const Network& network, Steps& steps)
      : network_(network), ending_at_(network.layers.size()), entering_(network.layers.size() + 1) {
    for (const Network::Tensor& tensor : network.tensors) {
      for (int layer = tensor.first + 1; !tensor.is_port && layer <= tensor.last; ++layer)
        entering_[layer] += aligned(tensor.bytes());
    }
    for (int last = 0; last < ending_at_.size(); ++last) {
      add(steps.whole(last));
      for (int first = std::max(last + 1 - Steps::kMaxBandLayers, 0); first < last; ++first) {
        if (std::optional<Step> band = steps.band(first, last)) add(std::move(*band));
      }
    }
  }

  struct Choice {
    std::vector<Step> steps;
    int64_t bytes = 0;  ///< The most that one of them needs.
  };

  /// The fastest of those in which no step needs more than `bytes`.
  std::optional<Choice> choose(int64_t bytes) const {
    // For each number of layers, the best way to run so many.
    std::vector<int64_t> instructions{0};
    std::vector<const Candidate*> last_step{nullptr};
    for (const std::vector<Candidate>& candidates : ending_at_) {
      instructions.push_back(INT64_MAX);
      last_step.push_back(nullptr);
      for (const Candidate& candidate : candidates) {
        const int64_t before = instructions[candidate.step.first];
        if (candidate.bytes > bytes || before >= instructions.back() - candidate.step.instructions)
          continue;
        instructions.back() = before + candidate.step.instructions;
        last_step.back() = &candidate;
      }
    }
    if (last_step.back() == nullptr) return std::nullopt;
    Choice choice;
    for (const Candidate* at = last_step.back(); at != nullptr; at = last_step[at->step.first]) {
      choice.steps.push_back(at->step);
      choice.bytes = std::max(choice.bytes, at->bytes);
    }
    std::ranges::reverse(choice.steps);
    return choice;
  }

 private:
  struct Candidate {
    Step step;
    int64_t bytes = 0;  ///< That are in use while it runs.
  };

  void add(Step step) {
    const auto size = [&](TensorId id) { return aligned(step.bytes_of(network_, id)); };
    int64_t bytes = entering_[step.first] + step.scratch_bytes;
    for (int layer = step.first; layer <= step.last; ++layer) {
      const TensorId output = network_.layers[layer].output();
      if (!network_.tensors[output].is_port) bytes += size(output);
    }
    int64_t saving = 0;
    for (const Overlap& overlap : step.overlaps)
      saving = std::max(saving, overlap.saving(size(overlap.input), size(overlap.output)));
    const int last = step.last;
    ending_at_[last].push_back({std::move(step), bytes - saving});
  }

  const Network& network_;
  std::vector<std::vector<Candidate>> ending_at_;
  std::vector<int64_t> entering_;  ///< For each layer, the bytes that earlier ones leave in use.
};

/// Packing may take more than the steps need, so ever leaner steps are tried until some fit. The
/// same are tried for any limit, so the least that this reports does fit.
Plan fit(const Network& network, Steps& steps, int64_t least, uint64_t limit) {
  const StepChooser chooser(network, steps);
  for (auto choice = chooser.choose(INT64_MAX); choice;
       choice = chooser.choose(choice->bytes - choice->bytes / kLeastGain - 1)) {
    Plan plan = place(network, std::move(choice->steps));
    if (plan.arena_bytes <= limit) return plan;
    least = std::min(least, plan.arena_bytes);
  }
  fail("no plan fits in a --ram-limit of {} bytes; the least that would is {}", limit, least);
}

}  // namespace

Plan make_plan(const Network& network, std::optional<uint64_t> ram_limit) {
  Steps steps(network);
  std::vector<Step> wholes;
  wholes.reserve(network.layers.size());
  for (int layer = 0; layer < network.layers.size(); ++layer) wholes.push_back(steps.whole(layer));
  Plan plan = place(network, std::move(wholes));
  if (ram_limit && plan.arena_bytes > *ram_limit)
    plan = fit(network, steps, plan.arena_bytes, *ram_limit);
  if (plan.arena_bytes > kMaxArenaBytes)
    fail("its arena would take {} bytes, but that of C is at most {}", plan.arena_bytes,
         kMaxArenaBytes);
  for (const Step& step : plan.steps) plan.routines.push_back(steps.routines(step));
  return plan;
}

}  // namespace ferrule::firmware
