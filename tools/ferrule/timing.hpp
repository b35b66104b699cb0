// How `bench` and `profile` repeat a run, and sum up its times.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

#include "runtime/formats/message.hpp"
#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Calls `body` `runs` times, or for a measurement's length if that is zero. Runs that come first
/// fault the weights in and wake the threads, and are not counted.
void repeat(const auto& warm_up, size_t runs, const auto& body) {
  constexpr Seconds kWarmUp{0.2};
  constexpr Seconds kMeasurement{2.0};
  constexpr size_t kLeastRuns = 10;
  const auto begin = Clock::now();
  do {
    warm_up();
  } while (Clock::now() - begin < kWarmUp);
  const auto end = Clock::now() + kMeasurement;
  for (size_t done = 0; runs > 0 ? done < runs : done < kLeastRuns || Clock::now() < end; ++done) {
    body();
  }
}

/// The least of the sorted samples that `percent` of them do not exceed.
inline double percentile(const std::vector<double>& sorted, size_t percent) {
  return sorted[std::max<size_t>((sorted.size() * percent + 99) / 100, 1) - 1];
}

inline void print_heading(const TimingArguments& arguments, int threads, size_t runs) {
  fmt::print("{}: {} on {}\n", printable(arguments.model.path), counted(runs, "run"),
             counted(threads, "thread"));
}

}  // namespace ferrule::cli
