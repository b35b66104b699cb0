#include "emit/firmware/steps.hpp"

#include <algorithm>
#include <set>

#include "emit/firmware/lead.hpp"
#include "schedule/micro/tables.hpp"
#include "support/arithmetic.hpp"
#include "support/parallel.hpp"

namespace ferrule::firmware {
namespace {

using Scope = loops::Buffer::Scope;

/// Of a layer, and of all the layers of a band. Each band that might be chosen is played through.
constexpr int64_t kMaxRows = 1 << 15;
constexpr int64_t kMaxTurns = 1 << 17;
/// The bytes of flash that a band's order may take.
constexpr size_t kMaxTable = 4096;

int64_t count_rows(const Network::Tensor& tensor) {
  const std::optional<int> axis = micro::row_axis(shape_of(tensor.shape));
  return axis ? tensor.shape[*axis] : 1;
}

int64_t row_bytes(const Network::Tensor& tensor) {
  return tensor.bytes() / std::max<int64_t>(count_rows(tensor), 1);
}

/// Whether a step is the last to read a tensor that an earlier one left in the arena.
bool consumes(const Step& step, const Network::Tensor& tensor) {
  return !tensor.is_port && tensor.first < step.first && tensor.last <= step.last;
}

int64_t aligned_down(int64_t lead) { return floor_div(lead, kAlignment) * kAlignment; }

/// The values that a stage's indices take while it computes one row. An index that is looked up in
/// weights, as a resize's is, takes only those of that row's entries.
class RowBounds {
 public:
  RowBounds(const micro::Layer& layer, const Stage& stage, int axis)
      : row_(Sym::axis(axis, stage.domain[axis])) {
    std::set<int> seen;
    for_each_node(stage.value, [&](const Expr& node) {
      const auto* lookup = node.as<expr::Lookup>();
      if (lookup == nullptr || lookup->variable.is_constant()) return;
      const int number = lookup->variable.atom()->number;
      // Copies of one lookup share its variable, but not its index.
      if (!seen.insert(number).second) {
        tables_.erase(number);
      } else if (is_constant(layer, node.argument(0))) {
        micro::Table table = tabulate(layer, node.argument(0));
        if (table.leaves == Indices{row_}) tables_.emplace(number, std::move(table.values));
      }
    });
  }

  Interval of(const Sym& index, int64_t row) const {
    return interval_of(index, [&](const Atom& leaf) {
      if (is_leaf(row_, leaf)) return Interval{row, row};
      const auto table =
          leaf.kind == Atom::Kind::Variable ? tables_.find(leaf.number) : tables_.end();
      if (table == tables_.end()) return Interval{0, leaf.extent() - 1};
      const int64_t entry = std::clamp<int64_t>(element(table->second, row).as_integer(), 0,
                                                leaf.extent().value() - 1);
      return Interval{entry, entry};
    });
  }

 private:
  Sym row_;
  std::map<int, Array> tables_;  ///< By the number of a lookup's variable.
};

}  // namespace

int64_t Step::bytes_of(const Network& network, TensorId tensor) const {
  const auto ring = rings.find(tensor);
  return ring != rings.end() ? ring->second * row_bytes(network.tensors[tensor])
                             : network.tensors[tensor].bytes();
}

std::vector<int64_t> lay_out_scratch(const micro::Routine& routine) {
  std::vector<int64_t> offsets{0};
  for (const loops::Buffer& buffer : routine.function.buffers) {
    const int64_t elements = buffer.scope == Scope::Call ? product(buffer.type.shape).value() : 0;
    offsets.push_back(offsets.back() + round_up(elements * size_of(buffer.type.dtype), kAlignment));
  }
  return offsets;
}

/// Plays a band through: each row is computed just before the first row that reads it.
class Steps::Band {
 public:
  Band(const Steps& steps, int first, int last)
      : steps_(steps), network_(steps.network_), step_{first, last}, next_(last - first + 1) {}

  std::optional<Step> run() {
    // The layers whose results outlive the band advance together, and pull the others along.
    std::vector<int> sinks;
    for (int layer = step_.first; layer <= step_.last; ++layer) {
      if (!is_inner(network_.layers[layer].output())) sinks.push_back(layer);
    }
    const auto progress = [&](int layer) {
      return static_cast<double>(next(layer)) / static_cast<double>(rows(layer).count);
    };
    while (!sinks.empty()) {
      const int slowest = std::ranges::min(sinks, {}, progress);
      if (next(slowest) == rows(slowest).count) break;
      compute_row(slowest);
    }
    std::erase_if(step_.rings, [&](const auto& ring) {
      return ring.second >= count_rows(network_.tensors[ring.first]);
    });
    step_.turns = fold_turns(turns_);
    if (step_.rings.empty() || step_.turns.table.size() > kMaxTable) return std::nullopt;

    for (int layer = step_.first; layer <= step_.last; ++layer) {
      step_.scratch_bytes = std::max(step_.scratch_bytes, rows(layer).scratch_bytes);
      // Rows never beat a whole layer, whatever the estimates say.
      step_.instructions += std::max(rows(layer).instructions * rows(layer).count,
                                     steps_.whole(layer).instructions + rows(layer).count);
      for (const TensorId input : network_.layers[layer].inputs()) {
        if (!consumes(step_, network_.tensors[input]) || network_.tensors[input].last != layer)
          continue;
        for (const int sink : sinks) add_overlap(input, sink);
      }
    }
    return std::move(step_);
  }

 private:
  const Rows& rows(int layer) const { return steps_.rows_[layer].value(); }
  int64_t& next(int layer) { return next_[layer - step_.first]; }

  bool is_inner(TensorId id) const {
    const Network::Tensor& tensor = network_.tensors[id];
    return !tensor.is_port && tensor.first >= step_.first && tensor.last <= step_.last;
  }

  void compute_row(int layer) {
    const int64_t row = next(layer);
    for (const auto& [tensor, ranges] : rows(layer).reads) {
      const int producer = network_.tensors[tensor].first;
      while (producer >= step_.first && next(producer) <= ranges[row].last) compute_row(producer);
    }
    for (const auto& [tensor, ranges] : rows(layer).reads) {
      if (!is_inner(tensor)) continue;
      int64_t& kept = step_.rings.try_emplace(tensor, 1).first->second;
      kept = std::max(kept, next(network_.tensors[tensor].first) - ranges[row].first);
    }
    turns_.push_back(layer - step_.first);
    ++next(layer);
  }

  void add_overlap(TensorId input, int writer) {
    const TensorId output = network_.layers[writer].output();
    if (network_.tensors[output].is_port) return;
    LeadFinder finder(network_.tensors[input].bytes());
    std::vector<int64_t> done(next_.size());
    for (const uint8_t turn : turns_) {
      const int layer = step_.first + turn;
      const int64_t row = done[turn]++;
      if (layer == writer) finder.store_below((row + 1) * row_bytes(network_.tensors[output]));
      if (const auto found = rows(layer).reads.find(input); found != rows(layer).reads.end())
        finder.load_from(found->second[row].first * row_bytes(network_.tensors[input]));
    }
    step_.overlaps.push_back({input, output, aligned_down(finder.lead())});
  }

  const Steps& steps_;
  const Network& network_;
  Step step_;
  std::vector<uint8_t> turns_;
  std::vector<int64_t> next_;  ///< For each layer, the row that it computes next.
};

Steps::Steps(const Network& network)
    : network_(network), routines_(network.layers.size()), wholes_(network.layers.size()) {
  parallel_for(network.layers.size(), [&](size_t layer) {
    routines_[layer] = schedule(network.layers[layer].definition, network.core);
    wholes_[layer] = whole_step(static_cast<int>(layer));
  });
}

Step Steps::whole_step(int layer) const {
  const Network::Layer& source = network_.layers[layer];
  const micro::Routine& routine = routines_[layer];
  Step step{.first = layer,
            .last = layer,
            .scratch_bytes = lay_out_scratch(routine).back(),
            .instructions = estimate_instructions(routine)};
  if (network_.tensors[source.output()].is_port) return step;
  for (const TensorId input : source.inputs()) {
    if (!consumes(step, network_.tensors[input])) continue;
    int64_t lead = INT64_MAX;
    for (const auto& [buffer, tensor] : source.tensors) {
      if (tensor == input)
        lead = std::min(lead, find_lead(routine.function, buffer, source.definition.output));
    }
    step.overlaps.push_back({input, source.output(), aligned_down(lead)});
  }
  return step;
}

std::optional<Steps::Rows> Steps::find_rows(int layer) const {
  const Network::Layer& source = network_.layers[layer];
  const Kernel& kernel = source.definition.kernel;
  const Shape& shape = kernel.buffers[source.definition.output].type.shape;
  const auto has_own_shape = [&](const auto& entry) {
    return kernel.buffers[entry.first].type.shape == shape_of(network_.tensors[entry.second].shape);
  };
  Rows rows{count_rows(network_.tensors[source.output()])};
  if (!can_run_by_rows(source.definition) || rows.count > kMaxRows ||
      !std::ranges::all_of(source.tensors, has_own_shape))
    return std::nullopt;
  const micro::Routine trial = schedule_row(source.definition, network_.core, {});
  rows.scratch_bytes = lay_out_scratch(trial).back();
  rows.instructions = estimate_instructions(trial);

  const int axis = micro::row_axis(shape).value();
  for (const auto& [buffer, tensor] : source.tensors) {
    if (buffer == source.definition.output) continue;
    const std::optional<int> along = micro::row_axis(kernel.buffers[buffer].type.shape);
    const int64_t count = count_rows(network_.tensors[tensor]);
    auto& ranges = rows.reads.try_emplace(tensor, rows.count, RowRange{count, -1}).first->second;
    for (const Stage& stage : kernel.stages) {
      const RowBounds bounds(source.definition, stage, axis);
      for (const expr::Read& read : reads_of(stage.value, buffer)) {
        for (int64_t row = 0; row < rows.count; ++row) {
          const Interval range = bounds.of(along ? read.indices[*along] : 0, row);
          ranges[row] = {std::min(ranges[row].first, std::max<int64_t>(range.first.lowest(), 0)),
                         std::max(ranges[row].last, std::min(range.last.highest(), count - 1))};
        }
      }
    }
  }
  return rows;
}

std::optional<Step> Steps::band(int first, int last) {
  if (rows_.empty()) {
    rows_.resize(network_.layers.size());
    parallel_for(rows_.size(), [&](size_t i) { rows_[i] = find_rows(static_cast<int>(i)); });
  }
  int64_t turns = 0;
  for (int layer = first; layer <= last; ++layer) {
    if (!rows_[layer]) return std::nullopt;
    turns += rows_[layer]->count;
  }
  return turns <= kMaxTurns ? Band(*this, first, last).run() : std::nullopt;
}

std::vector<micro::Routine> Steps::routines(const Step& step) const {
  if (!step.is_band()) return {routines_[step.first]};
  std::vector<micro::Routine> routines;
  for (int layer = step.first; layer <= step.last; ++layer) {
    micro::Rings rings;
    for (const auto& [buffer, tensor] : network_.layers[layer].tensors) {
      if (step.rings.contains(tensor)) rings[buffer] = step.rings.at(tensor);
    }
    routines.push_back(schedule_row(network_.layers[layer].definition, network_.core, rings));
    FERRULE_ASSERT(lay_out_scratch(routines.back()).back() <= step.scratch_bytes);
  }
  return routines;
}

}  // namespace ferrule::firmware
