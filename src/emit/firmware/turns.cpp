#include "emit/firmware/turns.hpp"

#include <algorithm>

namespace ferrule::firmware {

// Each period is tried as far as it holds around the middle. A multiple of one that holds would
// only go over the same turns again.
Turns fold_turns(std::span<const uint8_t> all) {
  constexpr int64_t kMaxPeriod = 1024;
  const int64_t count = std::ssize(all);
  Turns best;
  int64_t saved = 0;
  for (int64_t period = 1; period <= std::min(count / 2, kMaxPeriod) && saved < count / 2;
       ++period) {
    int64_t begin = (count - period) / 2;
    int64_t end = begin;
    while (begin > 0 && all[begin - 1] == all[begin - 1 + period]) --begin;
    while (end + period < count && all[end] == all[end + period]) ++end;
    const int64_t again = (end - begin) / period;
    if (again * period <= saved) continue;
    saved = again * period;
    best = {.begin = begin, .end = begin + period, .repeats = again + 1};
  }
  best.table.assign(all.begin(), all.begin() + best.end);
  best.table.insert(best.table.end(), all.begin() + best.end + saved, all.end());
  return best;
}

}  // namespace ferrule::firmware
