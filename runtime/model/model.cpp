#include "runtime/model/model.hpp"

#include "runtime/graph/executor.hpp"
#include "runtime/model/bytecode_executor.hpp"
#include "runtime/model/untyped_executor.hpp"

namespace ferrule::runtime {
namespace {

std::unique_ptr<const Executor> make_executor(const formats::ModelFiles& files,
                                              const Library& library, const Options& options) {
  if (files.is_kernel()) {
    return std::make_unique<GraphExecutor>(
        make_kernel_plan(*files.metadata, library, options.device), options.threads);
  }
  if (files.graph)
    return std::make_unique<GraphExecutor>(make_plan(files, library, options.device),
                                           options.threads);
  if (!files.executable) {
    refuse("it holds only kernels; load the folder that has it with ",
           !files.metadata ? "its graph or its bytecode"
           : files.metadata->is_bytecode
               ? formats::kCodeFile
               : text(formats::kGraphFile, " and ", formats::kParamsFile));
  }
  if (!files.metadata)
    return std::make_unique<UntypedExecutor>(*files.executable, library, options);
  return std::make_unique<BytecodeExecutor>(*files.executable, *files.metadata, library, options);
}

}  // namespace

Model::Model(formats::ModelFiles files, const Options& options)
    : files_(std::move(files)),
      library_(load_library(files_)),
      executor_(in_file(files_.name, [&] { return make_executor(files_, library_, options); })) {
  files_.finish_loading();
}

void Model::run(const Arguments& inputs, std::span<DLManagedTensor*> results) const {
  const auto binding = borrow_binding();
  binding->bind_all(signature().model_inputs(), inputs);
  check_room(signature().model_outputs(), results.size());
  executor_->run(*binding, nullptr);
  binding->hand_over(signature().model_outputs(), results);
}

void Model::run_into(const Arguments& inputs, std::span<const DLTensor> outputs) const {
  const auto binding = borrow_binding();
  binding->bind_all(signature().model_inputs(), inputs);
  binding->bind_outputs(outputs);
  executor_->run(*binding, nullptr);
}

Profile Model::profile(const Arguments& inputs) const {
  const auto binding = borrow_binding();
  binding->bind_all(signature().model_inputs(), inputs);
  Profile events;
  if (files_.metadata) events.reserve(files_.metadata->calls.size());
  executor_->run(*binding, &events);
  return events;
}

}  // namespace ferrule::runtime
