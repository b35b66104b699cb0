// `ferrule verify`.
#include <fmt/format.h>

#include <optional>
#include <utility>

#include "runtime/formats/message.hpp"
#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/compile.hpp"
#include "tools/ferrule/onnxruntime.hpp"
#include "tools/ferrule/session.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

using NamedViews = std::map<std::string, DLTensor>;

NamedViews with_inputs_of(const Session& session, NamedViews more) {
  more.insert(session.views().begin(), session.views().end());
  return more;
}

void run_artifact(const Model& model, const NamedViews& inputs, const OutputReceiver& receive) {
  const std::vector<TensorInfo> outputs = model.outputs();
  std::vector<Tensor> results = model.run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::vector<NamedTensor> tensors;
    flatten(outputs[i].name, outputs[i].container, std::move(results[i]), tensors);
    for (const NamedTensor& each : tensors) receive(i, each.tensor.dlpack());
  }
}

void print_verdict(const Verdict& verdict, std::string_view reference) {
  if (const std::optional<Verdict::Difference>& difference = verdict.difference) {
    fmt::print("node '{}' is the first that differs from {}{}\n  {}\n", difference->node, reference,
               difference->needs_fusion ? ", when it is fused with those before it" : "",
               difference->detail);
    return;
  }
  fmt::print("the outputs agree with {}\n", reference);
  if (verdict.largest_error > 0) {
    fmt::print("  the largest error is {:.1e}, and the tolerance {:.1e}\n", verdict.largest_error,
               verdict.tolerance);
  }
  if (verdict.roundings > 0)
    fmt::print("  {} rounded the other way\n", counted(verdict.roundings, "element"));
}

}  // namespace

bool verify_command(const VerifyArguments& arguments) {
  const std::filesystem::path path = arguments.model.path;
  if (const FileKind kind = identify(path); kind != FileKind::Source)
    throw Error(fmt::format("{} is {}, but verify needs an ONNX or TFLite file", path.string(),
                            name_of(kind)));
  if (is_firmware(arguments.model)) {
    throw Error(fmt::format(
        "verify does not take firmware; compare what `ferrule run` writes with --target {} and "
        "without it",
        arguments.model.target.name));
  }
  std::optional<OnnxRuntime> peer;
  if (!arguments.against.empty()) peer.emplace(absolute(path).parent_path());
  const Session session(arguments.model, Session::Missing::Vary);

  VerifyOptions how{.tolerance = arguments.tolerance};
  how.run_artifact = [&](auto artifact, const NamedViews& more, const OutputReceiver& receive) {
    run_artifact(Model::load_bytes(artifact, options_of(arguments.model)),
                 with_inputs_of(session, more), receive);
  };
  if (peer) {
    for (const TensorInfo& input : session.model()->inputs()) {
      if (input.container != FERRULE_TENSOR)
        throw Error(
            fmt::format("--against takes only tensors, and input '{}' is not one", input.name));
    }
    how.run_onnx = [&](auto model, const NamedViews& more, const OutputReceiver& receive) {
      peer->run(model, with_inputs_of(session, more), receive);
    };
  }
  const CompileOptions options{.shapes = session.source_shapes(),
                               .winograd = !arguments.no_winograd};
  const Verdict verdict = check_source(path, arguments.model.target, options, how);
  print_verdict(verdict, peer ? "ONNX Runtime " + peer->version() : "the unoptimised code");
  return !verdict.difference;
}

}  // namespace ferrule::cli
