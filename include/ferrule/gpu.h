/* GPUs: their streams, and copies of tensors to and from them. Link with Ferrule::runtime.
 *
 * A model that was compiled for a GPU runs on host tensors with none of this. Failure is reported
 * as in <ferrule/runtime.h>.
 *
 * A tensor on a GPU has the device type kDLCUDA or kDLOpenCL. Its `data` is an address in the
 * device's primary context or a cl_mem, and its `byte_offset` counts from there.
 */
#ifndef FERRULE_GPU_H
#define FERRULE_GPU_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include "ferrule/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Devices
 *
 * CUDA's ids are its ordinals. OpenCL's count the devices of each platform in turn. */

/* It lasts as long as the process, and any thread may use it. A process that is forked from one
 * that has used a GPU cannot use any. */
typedef struct FerruleGpu FerruleGpu;

/* The id that stands for the default device. For CUDA that is 0. For OpenCL it is the one that the
 * variable FERRULE_OPENCL_DEVICE gives, by its id or a part of its name, or else the first GPU, or
 * else the first device. */
#define FERRULE_DEFAULT_GPU (-1)

FERRULE_API FerruleStatus ferrule_gpu_open(DLDevice device, const FerruleGpu** gpu);

/* Makes a GPU, with an id of its own, of the caller's cl_context and one of its cl_device_ids. It
 * retains the context. To run a model there, put ferrule_gpu_device() in the load options. */
FERRULE_API FerruleStatus ferrule_gpu_share_opencl(void* context, void* device,
                                                   const FerruleGpu** gpu);

FERRULE_API DLDevice ferrule_gpu_device(const FerruleGpu* gpu);

/* Its CUcontext or cl_context. */
FERRULE_API void* ferrule_gpu_context(const FerruleGpu* gpu);

/* Streams
 *
 * A stream is a CUstream, or a cl_command_queue that keeps its order. Each thread has its own
 * choice of one for each GPU, and starts with none.
 *
 * With none, a call follows the work in the default stream, and returns when the GPU has finished.
 *
 * With one, a call queues its work there. It waits only to copy to the host, or to learn whether a
 * kernel has found fault with its data. Tensors on the GPU must then last until the stream has
 * passed the call, except for Ferrule's own, which may be freed at once. A graph is like a tensor:
 * its calls on different streams are the caller's to order. An instance orders its own. */

/* CU_STREAM_LEGACY, which CUDA also spells as null, or a queue that Ferrule keeps. */
FERRULE_API void* ferrule_gpu_default_stream(const FerruleGpu* gpu);

/* The calling thread's, or null for none. */
FERRULE_API void* ferrule_gpu_stream(const FerruleGpu* gpu);
FERRULE_API FerruleStatus ferrule_gpu_set_stream(const FerruleGpu* gpu, void* stream);

/* A point in a stream's work. */
typedef struct FerruleGpuEvent FerruleGpuEvent;

/* Marks the end of what is now in the thread's stream, or else in the default one. */
FERRULE_API FerruleStatus ferrule_gpu_record(const FerruleGpu* gpu, FerruleGpuEvent** event);

FERRULE_API int ferrule_gpu_event_has_passed(const FerruleGpuEvent* event);

/* Makes the thread's stream wait for the event, or the thread itself if it has none. */
FERRULE_API FerruleStatus ferrule_gpu_event_await(const FerruleGpuEvent* event);

/* Null is ignored. */
FERRULE_API void ferrule_gpu_event_free(FerruleGpuEvent* event);

/* Tensors */

/* Stores a compact copy on `device`, which is a GPU or the CPU, for ferrule_tensor_free(). */
FERRULE_API FerruleStatus ferrule_tensor_copy_to(const DLTensor* source, DLDevice device,
                                                 DLManagedTensor** copy);

/* The two have one type and shape, and any strides and devices. They must not overlap. */
FERRULE_API FerruleStatus ferrule_tensor_copy(const DLTensor* source, const DLTensor* target);

/* The memory of one of Ferrule's tensors is reused on the stream that made it, once it is freed. If
 * your own work on it may then be unfinished in another stream, set that stream and call this.
 * Freeing the tensor then waits for the device. */
FERRULE_API FerruleStatus ferrule_tensor_note_use(const DLTensor* tensor);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif /* FERRULE_GPU_H */
