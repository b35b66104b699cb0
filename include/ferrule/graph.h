/* A graph executor that keeps its tensors, as TVM's does: set the inputs, run, read the outputs.
 * Parameters are inputs too, and can be replaced. To just run a model, <ferrule/runtime.h> is
 * simpler, and threads can share it.
 *
 * Failure is reported as there, and a call that fails changes no input. A graph serves one call at
 * a time, and refuses another thread's meanwhile. Its own tensors are on the devices where its
 * kernels need them, and it takes others from the host or from its GPU.
 */
#ifndef FERRULE_GRAPH_H
#define FERRULE_GRAPH_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include "ferrule/vm.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct FerruleGraph FerruleGraph;

/* The name of the graph that a library carries, such as "default", or null if it carries none. It
 * is valid as long as the library. */
FERRULE_API const char* ferrule_library_graph_name(const FerruleLibrary* library);

/* Runs the graph in `json` on a library's kernels. If `json` is null, it is the graph that the
 * library carries, with its parameters. Other inputs start as zeros. `options` may be null, and the
 * library may be freed afterwards. */
FERRULE_API FerruleStatus ferrule_graph_create(const FerruleLibrary* library, const char* json,
                                               size_t json_size, const FerruleLoadOptions* options,
                                               FerruleGraph** graph);

/* No call may be in progress. Null is ignored. */
FERRULE_API void ferrule_graph_free(FerruleGraph* graph);

/* Each is valid as long as the graph, and is null past the last. */
FERRULE_API const FerruleTensorInfo* ferrule_graph_input(const FerruleGraph* graph, size_t index);
FERRULE_API const FerruleTensorInfo* ferrule_graph_output(const FerruleGraph* graph, size_t index);

/* Nonzero for an input that the compiler made, that is linked, or that params have been loaded to.
 */
FERRULE_API int ferrule_graph_is_parameter(const FerruleGraph* graph, size_t input);

/* Copies tensors in, with any strides: all of them, or none. A parameter that is linked into the
 * library can be given only the value that it has. */
FERRULE_API FerruleStatus ferrule_graph_set_inputs(FerruleGraph* graph, const size_t* indexes,
                                                   const DLTensor* tensors, size_t count);

/* The same from a params blob. Names that the graph lacks, and linked parameters, are skipped. */
FERRULE_API FerruleStatus ferrule_graph_load_params(FerruleGraph* graph, const void* data,
                                                    size_t size);

/* Makes the inputs that a params blob names the very tensors that `other` has under those names. */
FERRULE_API FerruleStatus ferrule_graph_share_params(FerruleGraph* graph, FerruleGraph* other,
                                                     const void* data, size_t size);

/* Runs read from, or write to, the caller's compact tensor, until another is set. The graph takes
 * it over, even on failure. Its deleter may be null. */
FERRULE_API FerruleStatus ferrule_graph_set_input_zero_copy(FerruleGraph* graph, size_t index,
                                                            DLManagedTensor* tensor);
FERRULE_API FerruleStatus ferrule_graph_set_output_zero_copy(FerruleGraph* graph, size_t index,
                                                             DLManagedTensor* tensor);

FERRULE_API FerruleStatus ferrule_graph_run(FerruleGraph* graph);

/* Stores a view of the graph's own tensor: writing to an input sets it, and each run writes over an
 * output. A linked parameter gives a copy. Release it with ferrule_tensor_free(), even after the
 * graph. */
FERRULE_API FerruleStatus ferrule_graph_get_input(FerruleGraph* graph, size_t index,
                                                  DLManagedTensor** tensor);
FERRULE_API FerruleStatus ferrule_graph_get_output(FerruleGraph* graph, size_t index,
                                                   DLManagedTensor** tensor);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* FERRULE_GRAPH_H */
