// What the planners of every kind of grid have in common.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedule/choices.hpp"
#include "schedule/leaves.hpp"
#include "support/target.hpp"

namespace ferrule::gpu {

// The most that every GPU gives a block.
constexpr int kBlockThreads = 256;
constexpr int64_t kBlockBytes = 32 << 10;
/// OpenCL promises a grid 1 KiB of arguments, which holds these and a free size for each.
constexpr size_t kMaxBuffers = 40;

/// What a thread loads or stores at once.
constexpr int kVectorBytes = 16;

struct Planning {
  const Kernel& kernel;
  const Gpu& gpu;
  const Chooser& choose;

  /// How many threads it takes to hide the latency of memory.
  int64_t busy_threads() const { return gpu.processors * int64_t{1024}; }

  int64_t offer(size_t stage, std::string name, int64_t value, int64_t most,
                std::string meaning) const {
    return ferrule::offer(choose, kernel, stage,
                          {std::move(name), value, 1, most, std::move(meaning)});
  }
  /// A user's value is rounded down to a power of two.
  int offer_power(size_t stage, std::string name, int value, int most,
                  const std::string& meaning) const;
};

/// The read of the largest buffer, if there is any read.
std::optional<expr::Read> main_read(const Kernel& kernel, const Expr& value);
/// How many elements of the widest buffer that an expression reads fill a vector.
int widest_lanes(const Kernel& kernel, const Expr& value);
/// The most lanes, up to `most`, that are known to divide the innermost extent.
int dividing_lanes(const Shape& shape, int most);

/// A stage's reduction. The stage has one.
struct Sum {
  explicit Sum(const Stage& stage);

  Expr node;
  Op op;
  Indices variables;
  Expr term;
};

/// The number of elements for typical free sizes, and at least 1.
int64_t typical(const Shape& shape);
/// The same for a stage's points times its terms.
int64_t typical_terms(const Stage& stage);

/// The axes that are longer than 1.
Indices leaves_of(const Shape& domain);

}  // namespace ferrule::gpu
