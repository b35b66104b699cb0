/* Loads a compiled composite kernel and runs it. Link with Ferrule::runtime.
 *
 * The conventions are those of <ferrule/runtime.h>. Unlike a model, a kernel may update some of its
 * inputs in place: those whose FerruleTensorInfo has `assigned` set.
 */
#ifndef FERRULE_KERNEL_H
#define FERRULE_KERNEL_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include "ferrule/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct FerruleKernel FerruleKernel;

/* `options` may be null. Only its `threads` and its `device` concern a kernel. */
FERRULE_API FerruleStatus ferrule_kernel_load(const char* path, const FerruleLoadOptions* options,
                                              FerruleKernel** kernel);

/* Loads from memory, which is copied. */
FERRULE_API FerruleStatus ferrule_kernel_load_bytes(const void* data, size_t size,
                                                    const FerruleLoadOptions* options,
                                                    FerruleKernel** kernel);

/* No run may be in progress. Results outlive their kernel. Null is ignored. */
FERRULE_API void ferrule_kernel_free(FerruleKernel* kernel);

/* The artifact as it was loaded. The bytes are valid as long as the kernel. */
FERRULE_API const void* ferrule_kernel_bytes(const FerruleKernel* kernel, size_t* size);

/* The description's `op`. It is valid as long as the kernel. */
FERRULE_API const char* ferrule_kernel_name(const FerruleKernel* kernel);

FERRULE_API int32_t ferrule_kernel_threads(const FerruleKernel* kernel);

/* Its GPU, or {kDLCPU, 0} if it uses none. */
FERRULE_API DLDevice ferrule_kernel_device(const FerruleKernel* kernel);

FERRULE_API size_t ferrule_kernel_input_count(const FerruleKernel* kernel);
FERRULE_API size_t ferrule_kernel_output_count(const FerruleKernel* kernel);

/* Null if `index` is out of range. */
FERRULE_API const FerruleTensorInfo* ferrule_kernel_input(const FerruleKernel* kernel,
                                                          size_t index);
FERRULE_API const FerruleTensorInfo* ferrule_kernel_output(const FerruleKernel* kernel,
                                                           size_t index);

/* Running
 *
 * `names` gives the name of each of `inputs`, or is null if they are in the signature's order.
 * Inputs may have any strides. One that is assigned to must overlap no other argument, nor itself.
 * Arguments are checked before anything is written. If the kernel itself fails, as on an index that
 * is out of range, the contents of the outputs and of the assigned inputs are unspecified.
 */

/* Stores a new, compact tensor in each of `outputs`, for ferrule_tensor_free() to release. */
FERRULE_API FerruleStatus ferrule_kernel_run(const FerruleKernel* kernel, const char* const* names,
                                             const DLTensor* inputs, size_t input_count,
                                             DLManagedTensor** outputs, size_t output_count);

/* Writes into the caller's tensors, which must be compact and overlap no other argument. */
FERRULE_API FerruleStatus ferrule_kernel_run_into(const FerruleKernel* kernel,
                                                  const char* const* names, const DLTensor* inputs,
                                                  size_t input_count, const DLTensor* outputs,
                                                  size_t output_count);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif /* FERRULE_KERNEL_H */
