// <ferrule/graph.h>, on top of the graph module.
#include <unordered_set>

#include "ferrule/graph.h"
#include "runtime/c_api.hpp"
#include "runtime/graph/module.hpp"

using namespace ferrule;
using namespace ferrule::runtime;

struct FerruleGraph : GraphModule {
  using GraphModule::GraphModule;
};

namespace {

std::vector<formats::Param> params_at(const void* data, size_t size) {
  return formats::read_params(array(static_cast<const std::byte*>(data), size, "data"));
}

GraphModule::SharedTensor take_over(DLManagedTensor* tensor) {
  return {required(tensor, "tensor"), ferrule_tensor_free};
}

FerruleGraph* create_carried(const formats::ModelFiles& files, const Options& options) {
  return in_file(files.name, [&] {
    if (!files.graph) refuse("it carries no graph");
    auto graph =
        std::make_unique<FerruleGraph>(files, *files.graph, options.threads, options.device);
    graph->load_params(files.params);
    // A folder's params may be absent, or left from another model.
    std::unordered_set<std::string_view> given;
    for (const formats::Param& param : files.params) given.insert(param.name);
    for (size_t i = 0; files.is_folder && i < graph->inputs().size(); ++i) {
      const std::string_view name = graph->inputs()[i].name;
      if (graph->is_parameter(i) && !graph->is_linked(i) && !given.contains(name)) {
        refuse("parameter '", name, "' is missing from ", formats::kParamsFile);
      }
    }
    return graph.release();
  });
}

}  // namespace

const char* ferrule_library_graph_name(const FerruleLibrary* library) {
  return library->file->graph ? library->file->module_name.c_str() : nullptr;
}

FerruleStatus ferrule_graph_create(const FerruleLibrary* library, const char* json,
                                   size_t json_size, const FerruleLoadOptions* options,
                                   FerruleGraph** graph) {
  return guarded([&] {
    required(graph, "graph");
    const formats::ModelFiles& files = *required(library, "library")->file;
    const Options known = read_options(options);
    *graph = json != nullptr ? new FerruleGraph(files, formats::read_graph({json, json_size}),
                                                known.threads, known.device)
                             : create_carried(files, known);
  });
}

void ferrule_graph_free(FerruleGraph* graph) { delete graph; }

const FerruleTensorInfo* ferrule_graph_input(const FerruleGraph* graph, size_t index) {
  return info_at(graph->inputs(), index);
}

const FerruleTensorInfo* ferrule_graph_output(const FerruleGraph* graph, size_t index) {
  return info_at(graph->outputs(), index);
}

int ferrule_graph_is_parameter(const FerruleGraph* graph, size_t input) {
  return graph->is_parameter(input) ? 1 : 0;
}

FerruleStatus ferrule_graph_set_inputs(FerruleGraph* graph, const size_t* indexes,
                                       const DLTensor* tensors, size_t count) {
  return guarded([&] {
    required(graph, "graph")
        ->set_inputs(array(indexes, count, "indexes"), array(tensors, count, "tensors"));
  });
}

FerruleStatus ferrule_graph_load_params(FerruleGraph* graph, const void* data, size_t size) {
  return guarded([&] { required(graph, "graph")->load_params(params_at(data, size)); });
}

FerruleStatus ferrule_graph_share_params(FerruleGraph* graph, FerruleGraph* other, const void* data,
                                         size_t size) {
  return guarded([&] {
    required(graph, "graph")->share_params(*required(other, "other"), params_at(data, size));
  });
}

FerruleStatus ferrule_graph_set_input_zero_copy(FerruleGraph* graph, size_t index,
                                                DLManagedTensor* tensor) {
  return guarded([&] {
    const GraphModule::SharedTensor taken = take_over(tensor);
    required(graph, "graph")->use_as_input(index, taken);
  });
}

FerruleStatus ferrule_graph_set_output_zero_copy(FerruleGraph* graph, size_t index,
                                                 DLManagedTensor* tensor) {
  return guarded([&] {
    const GraphModule::SharedTensor taken = take_over(tensor);
    required(graph, "graph")->use_as_output(index, taken);
  });
}

FerruleStatus ferrule_graph_run(FerruleGraph* graph) {
  return guarded([&] { required(graph, "graph")->run(); });
}

FerruleStatus ferrule_graph_get_input(FerruleGraph* graph, size_t index, DLManagedTensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    *tensor = required(graph, "graph")->get_input(index).release();
  });
}

FerruleStatus ferrule_graph_get_output(FerruleGraph* graph, size_t index,
                                       DLManagedTensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    *tensor = required(graph, "graph")->get_output(index).release();
  });
}
