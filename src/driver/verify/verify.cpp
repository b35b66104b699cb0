// Compares a model's outputs with a reference's, and if they differ, searches for the first node.
#include "ferrule/verify.hpp"

#include <algorithm>

#include "driver/levels.hpp"
#include "driver/pipeline.hpp"
#include "driver/source.hpp"
#include "driver/verify/references.hpp"
#include "import/tflite/import.hpp"
#include "runtime/formats/files.hpp"

namespace ferrule {
namespace {

/// Well above what regrouped sums cause in a deep network, and well below what a wrong index does.
double default_tolerance(const Graph& graph) {
  double tolerance = 1e-3;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const DType dtype = graph[id].type.dtype;
    if (graph[id].is<Constant>() || !is_float(dtype) || !is_storage_only(dtype)) continue;
    tolerance = std::max(tolerance, dtype == DType::F16 ? 3e-2 : 2.5e-1);
  }
  return tolerance;
}

class Verifier {
 public:
  Verifier(const Graph& graph, std::vector<Checkpoint> checkpoints, Reference reference,
           const CompileOptions& options, const VerifyOptions& how)
      : graph_(graph),
        checkpoints_(std::move(checkpoints)),
        reference_(std::move(reference)),
        options_(options),
        run_(how.run_artifact),
        tolerance_(how.tolerance > 0 ? how.tolerance : default_tolerance(graph)) {}

  Verdict verify() {
    Selection outputs;
    for (const Graph::Output& output : graph_.outputs()) {
      outputs.push_back(std::ranges::find(checkpoints_, output.node, &Checkpoint::id) -
                        checkpoints_.begin());
      if (std::ranges::count(reference_.outputs, outputs.back()) == 0)
        fail("the reference cannot give output '{}', which is {}", output.name,
             graph_[output.node].type.dtype);
    }
    Readings readings = compute(graph_, outputs);
    if (!reference_.fed.empty())
      readings.merge(compute(frontier(graph_, checkpoints_, checkpoints_.size() - 1)));
    const Finding whole = judge(readings);
    Verdict verdict = whole.verdict;
    if (verdict.difference) verdict.difference = locate(whole).verdict.difference;
    return verdict;
  }

 private:
  struct Finding {
    Verdict verdict;
    size_t checkpoint = 0;  ///< Where the difference is.
  };

  Readings compute(const Graph& graph, const Selection& outputs) const {
    const CompiledModel model = compile_graph(graph, find_levels(options_).front(), options_);
    return take_readings(run_, model.library, outputs);
  }

  Readings compute(const Selection& outputs) const {
    return compute(expose(graph_, checkpoints_, outputs), outputs);
  }

  /// Roundings that `readings` stop short of keep their earlier values, on which nothing here
  /// depends.
  Finding judge(const Readings& readings) {
    Readings fed = fed_;
    for (const size_t checkpoint : reference_.fed) {
      if (readings.contains(checkpoint)) fed[checkpoint] = readings.at(checkpoint);
    }
    if (expected_.empty() || fed != fed_) expected_ = reference_.compute(fed_ = fed);

    Finding finding{{.tolerance = tolerance_}};
    for (const auto& [position, actual] : readings) {
      if (!expected_.contains(position)) continue;
      const Checkpoint& checkpoint = checkpoints_[position];
      const Comparison result =
          compare(actual, expected_.at(position), checkpoint.is_rounded, tolerance_);
      finding.verdict.largest_error = std::max(finding.verdict.largest_error, result.largest_error);
      finding.verdict.roundings += result.roundings;
      if (result.difference.empty()) continue;
      finding.verdict.difference = {checkpoint.node, result.difference};
      finding.checkpoint = position;
      break;
    }
    return finding;
  }

  /// Storing every result finds most faults with one compile, but it stops fusion. If that cures
  /// the fault, a search finds the shortest start of the model that has it.
  Finding locate(Finding known) {
    if (Finding stored = judge(compute(reference_.outputs)); stored.verdict.difference)
      return stored;
    for (size_t first = 0, last = known.checkpoint; first < last;) {
      const size_t middle = (first + last) / 2;
      if (Finding part = judge(compute(frontier(graph_, checkpoints_, middle)));
          part.verdict.difference) {
        known = std::move(part);
        last = known.checkpoint;
      } else {
        first = middle + 1;
      }
    }
    known.verdict.difference.value().needs_fusion = true;
    return known;
  }

  const Graph& graph_;
  std::vector<Checkpoint> checkpoints_;
  Reference reference_;
  const CompileOptions& options_;
  const ModelRunner& run_;
  double tolerance_;
  Readings fed_;
  Readings expected_;  ///< The reference's, when it was fed those.
};

}  // namespace

Verdict verify_source(const std::filesystem::path& path, const CompileOptions& options,
                      const VerifyOptions& how) {
  if (options.format != Format::Artifact || !options.state.empty() || !options.backends.empty())
    fail("only an artifact with no state and no back ends can be verified");
  const MappedFile file(path);
  if (how.run_onnx && is_tflite(file.bytes()))
    fail("{} is a TFLite model, which an engine for ONNX cannot run", path.string());
  NamedNodes tensors;
  const Graph graph = import_file(path, options, nullptr, nullptr, &tensors);
  const std::vector<Checkpoint> checkpoints = find_checkpoints(graph);
  Reference reference =
      how.run_onnx ? onnx_reference(graph, checkpoints, file.bytes(), tensors, how.run_onnx)
                   : unoptimized_reference(graph, checkpoints, options, how.run_artifact);
  return Verifier(graph, checkpoints, std::move(reference), options, how).verify();
}

}  // namespace ferrule
