// `ferrule run`.
#include <fmt/format.h>

#include <deque>
#include <utility>

#include "tools/ferrule/commands.hpp"
#include "tools/ferrule/file_kind.hpp"
#include "tools/ferrule/npy.hpp"
#include "tools/ferrule/session.hpp"

namespace ferrule::cli {

void run_command(const RunArguments& arguments) {
  refuse_to_overwrite(arguments.model.path, arguments.output);
  const Session session(arguments.model, Session::Missing::Refuse);
  for (const auto& file : session.files()) refuse_to_overwrite(file, arguments.output);
  const std::vector<TensorInfo> outputs =
      session.visit([](const auto& either) { return either.outputs(); });
  std::vector<Tensor> results =
      session.visit([&](const auto& either) { return either.run(session.views()); });
  std::deque<DLManagedTensor> borrowed;  // They have no deleter, and outlive `tensors`.
  std::vector<NamedTensor> tensors;
  for (size_t i = 0; i < outputs.size(); ++i) {
    flatten(outputs[i].name, outputs[i].container, std::move(results[i]), tensors);
  }
  if (const Kernel* kernel = session.kernel()) {
    for (const TensorInfo& input : kernel->inputs()) {
      if (!input.assigned) continue;
      const HostArray& array = session.array(input.name);
      borrowed.push_back({array.view()});
      tensors.push_back({input.name, Tensor(&borrowed.back()), !array.strides.empty()});
    }
  }
  write_npz(arguments.output, tensors);
}

}  // namespace ferrule::cli
