#include "tools/ferrule/onnxruntime.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <deque>
#include <sstream>
#include <vector>

#include "runtime/formats/files.hpp"
#include "runtime/formats/process.hpp"
#include "tools/ferrule/npy.hpp"
#include "tools/ferrule/npz.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kVersionScript = R"(
import onnxruntime
(folder / "answer").write_text(onnxruntime.__version__)
)";

// Its answer is the position of the output that each numbered file belongs to.
constexpr std::string_view kRunScript = R"(
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.model_external_initializers_file_folder_path", sys.argv[1])
options.add_session_config_entry("session.x64quantprecision", "1")  # Sums that never saturate.
model = (folder / "model.onnx").read_bytes()
session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
given = numpy.load(folder / "inputs.npz")
positions = []
for position, result in enumerate(session.run(None, {name: given[name] for name in given})):
    for tensor in [] if result is None else result if isinstance(result, list) else [result]:
        numpy.save(folder / f"{len(positions)}.npy", numpy.asarray(tensor, order="C"))
        positions.append(str(position))
(folder / "answer").write_text(" ".join(positions))
)";

constexpr std::string_view kPrologue = R"(
import os, pathlib, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
folder = pathlib.Path(__file__).parent
sys.excepthook = lambda kind, error, trace: (folder / "error").write_text(str(error), "utf-8")
)";

/// A script, and a folder for what passes to it and from it.
class Script {
 public:
  explicit Script(std::string_view text) : text_(text) {}

  static std::string interpreter() {
    const char* chosen = std::getenv("FERRULE_PYTHON");
    return chosen != nullptr && *chosen != '\0' ? chosen : "python3";
  }

  const fs::path& folder() const { return folder_.path(); }

  /// Returns its answer, or throws with the reason why there is none.
  std::string run(const std::string& argument = "") const {
    const fs::path script = folder() / "script.py";
    write_file(script, fmt::format("{}{}", kPrologue, text_));
    run_process({interpreter(), script, argument});
    if (exists(folder() / "answer")) return std::string(MappedFile(folder() / "answer").text());
    throw Error(exists(folder() / "error") ? std::string(MappedFile(folder() / "error").text())
                                           : "it stopped with no answer");
  }

 private:
  std::string_view text_;
  TemporaryFolder folder_;
};

}  // namespace

OnnxRuntime::OnnxRuntime(fs::path data_folder) : data_folder_(std::move(data_folder)) {
  try {
    version_ = Script(kVersionScript).run();
  } catch (const Error& error) {
    throw Error(fmt::format(
        "--against onnxruntime needs that package, but {} cannot import it ({}); install it with "
        "`pip install onnxruntime`, or name another Python in FERRULE_PYTHON",
        Script::interpreter(), error.what()));
  }
}

void OnnxRuntime::run(std::span<const std::byte> model,
                      const std::map<std::string, DLTensor>& inputs,
                      const OutputReceiver& receive) const {
  const Script script(kRunScript);
  write_file(script.folder() / "model.onnx", model);
  std::deque<DLManagedTensor> borrowed;  // They have no deleter, and outlive `tensors`.
  std::vector<NamedTensor> tensors;
  for (const auto& [name, tensor] : inputs) {
    borrowed.push_back({tensor});
    tensors.push_back({name, Tensor(&borrowed.back()), tensor.strides != nullptr});
  }
  write_npz(script.folder() / "inputs.npz", tensors);

  std::istringstream positions;
  try {
    positions.str(script.run(data_folder_));
  } catch (const Error& error) {
    throw Error(fmt::format("ONNX Runtime cannot run the model: {}", error.what()));
  }
  for (size_t file = 0, position = 0; positions >> position; ++file)
    receive(position, read_npy(script.folder() / fmt::format("{}.npy", file)).view());
}

}  // namespace ferrule::cli
