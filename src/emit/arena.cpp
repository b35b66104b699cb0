#include "emit/arena.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <utility>

namespace ferrule {
namespace {

constexpr int64_t kPairsAlwaysAllowed = 1 << 22;
constexpr int64_t kPairsAllowedPerBlock = 128;
constexpr int64_t kMaxRounds = 400;
/// The pairs that all rounds together may visit. The first round always runs.
constexpr int64_t kWorkLimit = 1 << 24;

/// For each block, those that are in use at the same time.
using Neighbours = std::vector<std::vector<int>>;

std::optional<Neighbours> find_neighbours(std::span<const Lifetime> blocks, int64_t& pairs) {
  const int64_t limit = std::max(kPairsAlwaysAllowed, kPairsAllowedPerBlock * std::ssize(blocks));
  Neighbours neighbours(blocks.size());
  std::vector<int> live;
  for (int block = 0; block < std::ssize(blocks); ++block) {
    std::erase_if(live, [&](int other) { return blocks[other].last < blocks[block].first; });
    pairs += std::ssize(live);
    if (pairs > limit) return std::nullopt;
    neighbours[block] = live;
    for (const int other : live) neighbours[other].push_back(block);
    live.push_back(block);
  }
  return neighbours;
}

/// By input and output.
using Leads = std::map<std::pair<int, int>, int64_t>;

/// Puts each block in turn at the lowest offset where it fits.
std::vector<int64_t> first_fit(std::span<const Lifetime> blocks, const Neighbours& neighbours,
                               const Leads& leads, std::span<const int> order) {
  std::vector<int64_t> offsets(blocks.size(), -1);
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const int block : order) {
    taken.clear();
    for (const int other : neighbours[block]) {
      const int64_t start = offsets[other];
      if (start < 0) continue;
      auto& [begin, end] = taken.emplace_back(start, start + blocks[other].bytes);
      if (const auto found = leads.find({other, block}); found != leads.end())
        begin = start + found->second + blocks[block].bytes;
      if (const auto found = leads.find({block, other}); found != leads.end())
        end = start - found->second;
    }
    std::ranges::sort(taken);
    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (offset + blocks[block].bytes <= begin) break;
      offset = std::max(offset, end);
    }
    offsets[block] = offset;
  }
  return offsets;
}

/// The same as peak_bytes, less the best overlap of each step.
int64_t overlapped_peak(std::span<const Lifetime> blocks, std::span<const Overlap> overlaps) {
  std::map<int, int64_t> savings;
  for (const Overlap& overlap : overlaps) {
    int64_t& best = savings[blocks[overlap.output].first];
    best =
        std::max(best, overlap.saving(blocks[overlap.input].bytes, blocks[overlap.output].bytes));
  }
  std::vector<Lifetime> all(blocks.begin(), blocks.end());
  for (const auto& [step, bytes] : savings) all.push_back({step, step, -bytes});
  return peak_bytes(all);
}

}  // namespace

int64_t peak_bytes(std::span<const Lifetime> blocks) {
  std::map<int, int64_t> changes;
  for (const Lifetime& block : blocks) {
    changes[block.first] += block.bytes;
    changes[block.last + 1] -= block.bytes;
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const auto& [step, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

// First fit finds the best packing if it is given the right order. Largest first is a good guess,
// and each round then moves forward the blocks that stick out above the peak.
std::optional<std::vector<int64_t>> pack(std::span<const Lifetime> blocks,
                                         std::span<const Overlap> overlaps) {
  int64_t pairs = std::ssize(blocks) + 1;
  const std::optional<Neighbours> neighbours = find_neighbours(blocks, pairs);
  if (!neighbours) return std::nullopt;

  Leads leads;
  for (const Overlap& overlap : overlaps) leads[{overlap.input, overlap.output}] = overlap.lead;
  const int64_t peak = overlapped_peak(blocks, overlaps);
  std::vector<double> priority;
  for (const Lifetime& block : blocks) priority.push_back(static_cast<double>(block.bytes));
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  // Equal steps would go round in cycles. The standard fixes this generator's sequence.
  std::minstd_rand random;

  std::vector<int64_t> best;
  int64_t best_size = INT64_MAX;
  const int64_t rounds = std::clamp<int64_t>(kWorkLimit / pairs, 1, kMaxRounds);
  for (int64_t round = 0; round < rounds && best_size > peak; ++round) {
    std::ranges::stable_sort(order, std::greater(), [&](int block) { return priority[block]; });
    // An output starts below its input, so a chain of them is best laid from its end.
    if (round == 1 && !overlaps.empty()) std::ranges::sort(order, std::greater());
    std::vector<int64_t> offsets = first_fit(blocks, *neighbours, leads, order);
    int64_t size = 0;
    for (size_t block = 0; block < blocks.size(); ++block) {
      const int64_t end = offsets[block] + blocks[block].bytes;
      size = std::max(size, end);
      if (end > peak) priority[block] *= 1 + static_cast<double>(random() % 1024) / 512;
    }
    if (size < best_size) {
      best = std::move(offsets);
      best_size = size;
    }
  }
  return best;
}

}  // namespace ferrule
