#include "tools/ferrule/firmware/plan_view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "runtime/formats/message.hpp"

namespace ferrule::cli {
namespace {

using Use = Diagram::Block::Use;

/// The rows that draw one of the manifest's steps, both included.
using Rows = Diagram::Band;

class PlanView {
 public:
  explicit PlanView(const Manifest& manifest) : manifest_(manifest) {}

  Diagram draw() && {
    for (const Manifest::Port& port : manifest_.inputs) {
      writers_[port.tensor] = diagram_.steps.size();
      diagram_.steps.push_back({Diagram::Role::Input, {port.name}, port.type.to_text()});
    }
    for (const Manifest::Step& step : manifest_.steps) add_step(step);
    for (const Manifest::Port& port : manifest_.outputs) {
      diagram_.steps.push_back(
          {Diagram::Role::Output, {port.name}, port.type.to_text(), writers_of({port.tensor})});
    }

    // Later blocks are drawn over earlier ones.
    for (size_t tensor = 0; tensor < manifest_.tensors.size(); ++tensor) add_tensor(tensor);
    for (size_t step = 0; step < manifest_.steps.size(); ++step) {
      add_scratch(manifest_.steps[step], rows_[step]);
      add_overlaps(manifest_.steps[step], rows_[step]);
    }
    diagram_.arenas.push_back({.blocks = std::move(blocks_), .bytes = manifest_.arena_bytes});
    return std::move(diagram_);
  }

 private:
  std::vector<size_t> writers_of(const std::vector<size_t>& tensors) const {
    std::set<size_t> rows;
    for (const size_t tensor : tensors) {
      if (writers_.contains(tensor)) rows.insert(writers_.at(tensor));
    }
    return {rows.begin(), rows.end()};
  }

  void add_step(const Manifest::Step& step) {
    rows_.push_back({diagram_.steps.size(), diagram_.steps.size() + step.layers.size() - 1});
    if (step.runs_by_rows()) diagram_.bands.push_back(rows_.back());
    for (const Manifest::Layer& layer : step.layers) {
      const Manifest::Tensor& output = manifest_.tensors[layer.output];
      std::string detail = fmt::format("{}: {}", layer.function, output.type.to_text());
      if (output.rows > 0) detail += ", in a ring of " + counted(output.rows, "row");
      diagram_.steps.push_back(
          {Diagram::Role::Kernel, layer.names(), std::move(detail), writers_of(layer.inputs)});
      writers_[layer.output] = diagram_.steps.size() - 1;
    }
  }

  void add_tensor(size_t number) {
    const Manifest::Tensor& tensor = manifest_.tensors[number];
    if (!tensor.range || tensor.range->bytes == 0) return;
    const size_t first = rows_[tensor.first].first;
    blocks_.push_back({tensor.range->offset, tensor.range->bytes, first, rows_[tensor.last].last,
                       tensor.rows > 0 ? Use::Ring : Use::Tensor,
                       writers_.contains(number) ? writers_.at(number) : first});
  }

  void add_scratch(const Manifest::Step& step, Rows rows) {
    if (!step.scratch || step.scratch->bytes == 0) return;
    blocks_.push_back(
        {step.scratch->offset, step.scratch->bytes, rows.first, rows.last, Use::Scratch});
  }

  /// Where the step's result takes the place of what it has read.
  void add_overlaps(const Manifest::Step& step, Rows rows) {
    const size_t result = step.layers.back().output;
    const std::optional<Manifest::Range>& written = manifest_.tensors[result].range;
    if (!written) return;
    std::set<size_t> inputs;
    for (const Manifest::Layer& layer : step.layers)
      inputs.insert(layer.inputs.begin(), layer.inputs.end());
    inputs.erase(result);
    for (const size_t input : inputs) {
      const std::optional<Manifest::Range>& read = manifest_.tensors[input].range;
      if (!read) continue;
      const uint64_t begin = std::max(read->offset, written->offset);
      const uint64_t end = std::min(read->offset + read->bytes, written->offset + written->bytes);
      if (begin < end) blocks_.push_back({begin, end - begin, rows.first, rows.last, Use::Overlap});
    }
  }

  const Manifest& manifest_;
  Diagram diagram_;
  std::vector<Diagram::Block> blocks_;
  std::vector<Rows> rows_;            ///< By step.
  std::map<size_t, size_t> writers_;  ///< The row that last wrote each tensor.
};

}  // namespace

Diagram diagram_of(const Manifest& manifest) { return PlanView(manifest).draw(); }

}  // namespace ferrule::cli
