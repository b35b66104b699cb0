// The two ways to run layers: one whole, or a band of several that take turns a row at a time, so
// that the tensors between them need only their latest rows.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "emit/arena.hpp"
#include "emit/firmware/network.hpp"
#include "emit/firmware/turns.hpp"
#include "schedule/micro/schedule.hpp"

namespace ferrule::firmware {

/// Of every place and size in the arena.
constexpr int64_t kAlignment = 8;

struct Step {
  /// Its layers, both included.
  int first = 0;
  int last = 0;
  Turns turns;                        ///< Of a band, with its layers counted from `first`.
  std::map<TensorId, int64_t> rings;  ///< How many rows are kept.
  std::vector<Overlap> overlaps;      ///< Between tensors.
  int64_t scratch_bytes = 0;
  int64_t instructions = 0;  ///< An estimate.

  bool is_band() const { return first != last; }
  /// What a tensor takes while the step runs, without alignment.
  int64_t bytes_of(const Network& network, TensorId tensor) const;
};

/// Where each of a routine's scratch buffers starts in its step's scratch, and then the end.
std::vector<int64_t> lay_out_scratch(const micro::Routine& routine);

class Steps {
 public:
  static constexpr int kMaxBandLayers = 32;

  /// Schedules each layer whole.
  explicit Steps(const Network& network);

  const Step& whole(int layer) const { return wholes_.at(layer); }
  /// Nothing, if these layers cannot run by rows, or would keep no tensor in a ring.
  std::optional<Step> band(int first, int last);

  /// One for each of the step's layers.
  std::vector<micro::Routine> routines(const Step& step) const;

 private:
  /// Both ends are included.
  struct RowRange {
    int64_t first = 0;
    int64_t last = 0;
  };

  /// What a layer does for each row of its output.
  struct Rows {
    int64_t count = 0;
    int64_t scratch_bytes = 0;
    int64_t instructions = 0;
    std::map<TensorId, std::vector<RowRange>> reads;
  };

  class Band;

  Step whole_step(int layer) const;
  std::optional<Rows> find_rows(int layer) const;

  const Network& network_;
  std::vector<micro::Routine> routines_;
  std::vector<Step> wholes_;
  std::vector<std::optional<Rows>> rows_;  ///< Empty until a band is asked for.
};

}  // namespace ferrule::firmware
