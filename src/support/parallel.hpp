// Running independent jobs of the compiler on all the cores that the process may use.
#pragma once

#include <cstddef>
#include <functional>

namespace ferrule {

/// Runs `job(0)` to `job(count - 1)`. The calling thread takes part, and after each of its own jobs
/// calls `report` with the number finished. If anything throws, no more jobs start, and the
/// exception of the earliest job is rethrown. The threads last only for the call, so it is safe
/// after a fork.
void parallel_for(
    size_t count, const std::function<void(size_t)>& job,
    const std::function<void(size_t)>& report = [](size_t) {});

}  // namespace ferrule
