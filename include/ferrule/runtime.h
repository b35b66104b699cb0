/* Ferrule's runtime: loads a compiled model and runs it. Link with Ferrule::runtime.
 *
 * A function that can fail returns a status and leaves its results untouched on failure;
 * ferrule_last_error() then says why. A model is immutable, so any number of threads may use one at
 * once. A compiled model is native code: load only what you would trust as a library.
 */
#ifndef FERRULE_RUNTIME_H
#define FERRULE_RUNTIME_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#define FERRULE_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions may add kinds of failure, so compare with FERRULE_OK. */
typedef enum FerruleStatus {
  FERRULE_OK = 0,
  FERRULE_ERROR = 1, /* A bad file, option or tensor, or a kernel that failed. */
  FERRULE_OUT_OF_MEMORY = 2,
  FERRULE_INTERNAL_ERROR = 3 /* A bug in Ferrule. */
} FerruleStatus;

/* The message of this thread's last failure. It is valid until the thread's next failure. */
FERRULE_API const char* ferrule_last_error(void);

/* Such as "0.1.0". */
FERRULE_API const char* ferrule_version(void);

/* Element types */

/* DLPack's kDLBool, which has 8 bits. Signatures and results use it. Arguments may also use TVM's
 * bool, an unsigned integer of 1 bit. Either takes one byte. */
#define FERRULE_DTYPE_BOOL 6

/* NumPy's name, such as "float32", or "unknown". */
FERRULE_API const char* ferrule_dtype_name(DLDataType dtype);

/* Loading */

typedef struct FerruleModel FerruleModel;

/* The most threads that one run may have. */
#define FERRULE_MAX_THREADS 1024

/* Start from FERRULE_LOAD_OPTIONS_INIT. Later versions add fields at the end, for which zero is the
 * default, and use `struct_size` to tell which of them the caller knows. */
typedef struct FerruleLoadOptions {
  uint32_t struct_size;
  /* The threads of one run, with the caller's. Zero takes all that the process may use. */
  int32_t threads;

  /* The next five concern the virtual machine alone. A run that passes one of its limits fails. */

  /* The function calls in progress. The default is 250,000. */
  uint64_t max_call_depth;
  /* What one run holds at once. The default is half of the memory that the process may use. */
  uint64_t max_memory_bytes;
  /* The turns of loops and the function calls in one run. The default is 100,000,000. */
  uint64_t max_steps;
  /* While a run loops, its thread asks this about every 50 ms. Nonzero makes the run fail. */
  int (*should_stop)(void* user);
  void* user;

  /* Which GPU a model that was compiled for one runs on, such as {kDLCUDA, 1}. Zeros take the
   * default, which <ferrule/gpu.h> describes. */
  DLDevice device;
} FerruleLoadOptions;

#define FERRULE_LOAD_OPTIONS_INIT \
  {sizeof(FerruleLoadOptions), 0, 0, 0, 0, NULL, NULL, {(DLDeviceType)0, 0}}

/* Loads an artifact, a one-file library that TVM exported, or a folder that has kernels.so with
 * graph.json and params.bin, or with code.ro. `options` may be null. */
FERRULE_API FerruleStatus ferrule_model_load(const char* path, const FerruleLoadOptions* options,
                                             FerruleModel** model);

/* Loads an artifact from memory, which is copied. */
FERRULE_API FerruleStatus ferrule_model_load_bytes(const void* data, size_t size,
                                                   const FerruleLoadOptions* options,
                                                   FerruleModel** model);

/* No run may be in progress. Results and instances outlive their model. Null is ignored. */
FERRULE_API void ferrule_model_free(FerruleModel* model);

/* The artifact as it was loaded, even if its path has since been replaced. The bytes are valid as
 * long as the model. Fails for a model that came from a folder. */
FERRULE_API FerruleStatus ferrule_model_bytes(const FerruleModel* model, const void** data,
                                              size_t* size);

FERRULE_API int32_t ferrule_model_threads(const FerruleModel* model);

/* Its GPU, or {kDLCPU, 0} if it uses none. */
FERRULE_API DLDevice ferrule_model_device(const FerruleModel* model);

/* The signature */

/* An extent or a rank that is known only at run time. */
#define FERRULE_FREE (-1)

/* The type of an input or an output that may have any. Only bytecode that TVM built has those. */
#define FERRULE_ANY_DTYPE {0, 0, 0}

/* What holds the tensors of an input or an output. Each container is passed as a list. */
typedef enum FerruleContainer {
  FERRULE_TENSOR = 0,           /* No container: just one tensor. */
  FERRULE_SEQUENCE = 1,         /* A list of any number of tensors. */
  FERRULE_OPTIONAL = 2,         /* A list of one tensor, or of none. */
  FERRULE_OPTIONAL_SEQUENCE = 3 /* A list of one sequence, or of none. */
} FerruleContainer;

/* A list is a compact DLTensor of this type and of one dimension, whose elements are pointers to
 * DLTensors. In a result, each is also a DLManagedTensor that is freed with the list; to keep one,
 * put null in its place. */
#define FERRULE_LIST_DTYPE {kDLOpaqueHandle, 64, 1}

/* An input or an output. The model owns it, and later versions may add fields at the end. */
typedef struct FerruleTensorInfo {
  const char* name;
  DLDataType dtype;
  int32_t ndim;                 /* May be FERRULE_FREE. */
  const int64_t* shape;         /* Each extent may be FERRULE_FREE. */
  const char* const* dim_names; /* For each axis, the name of its free size, or "". */
  FerruleContainer container;   /* The type and the shape are those of each tensor in it. */
  /* For an input that instances keep, the name of the output that replaces it. For such an output,
   * the input's. Otherwise null. */
  const char* state;
  int32_t assigned; /* Nonzero for an input that a kernel updates in place. A model has none. */
} FerruleTensorInfo;

FERRULE_API size_t ferrule_model_input_count(const FerruleModel* model);
FERRULE_API size_t ferrule_model_output_count(const FerruleModel* model);

/* Null if `index` is out of range. */
FERRULE_API const FerruleTensorInfo* ferrule_model_input(const FerruleModel* model, size_t index);
FERRULE_API const FerruleTensorInfo* ferrule_model_output(const FerruleModel* model, size_t index);

/* Running
 *
 * `names` gives the name of each of `inputs`, or is null if they are in the signature's order.
 * Inputs are in host memory or on the model's GPU, with any strides, and are never written. Free
 * sizes of one name must agree. An optional may be left out where inputs have names. Outputs are in
 * the signature's order. New ones are on the host if every input is, and otherwise on the GPU.
 */

/* Stores a new, compact tensor in each of `outputs`. Release each with ferrule_tensor_free(), or
 * hand it to anything that takes DLPack. */
FERRULE_API FerruleStatus ferrule_model_run(const FerruleModel* model, const char* const* names,
                                            const DLTensor* inputs, size_t input_count,
                                            DLManagedTensor** outputs, size_t output_count);

/* Writes into the caller's tensors, which must be compact, have the results' types and shapes, and
 * overlap neither an input nor each other. If the run fails, their contents are unspecified.
 * No output may be a container. */
FERRULE_API FerruleStatus ferrule_model_run_into(const FerruleModel* model,
                                                 const char* const* names, const DLTensor* inputs,
                                                 size_t input_count, const DLTensor* outputs,
                                                 size_t output_count);

/* Calls the tensor's deleter. Null is ignored. */
FERRULE_API void ferrule_tensor_free(DLManagedTensor* tensor);

/* Instances
 *
 * An instance keeps the inputs that were compiled as state, and after each run replaces them with
 * their outputs. A tensor starts as zeros, in which a free size is 0 unless the first run's other
 * inputs give it, and a container starts empty. A call that fails leaves the state as it was.
 * Threads that share an instance take turns. */

typedef struct FerruleInstance FerruleInstance;

/* The instance keeps what it needs of the model, which may be freed first. */
FERRULE_API FerruleStatus ferrule_instance_create(const FerruleModel* model,
                                                  FerruleInstance** instance);

/* No call may be in progress. Null is ignored. */
FERRULE_API void ferrule_instance_free(FerruleInstance* instance);

/* As ferrule_model_run(), with only the inputs and the outputs whose `state` is null. */
FERRULE_API FerruleStatus ferrule_instance_run(FerruleInstance* instance, const char* const* names,
                                               const DLTensor* inputs, size_t input_count,
                                               DLManagedTensor** outputs, size_t output_count);

/* Stores a copy on the host of each kept input in `values`, in the signature's order. */
FERRULE_API FerruleStatus ferrule_instance_get_state(FerruleInstance* instance,
                                                     DLManagedTensor** values, size_t count);

/* Copies values in: those that `names` gives, or if it is null, all in the signature's order. */
FERRULE_API FerruleStatus ferrule_instance_set_state(FerruleInstance* instance,
                                                     const char* const* names,
                                                     const DLTensor* values, size_t count);

/* Goes back to the state of a new instance. */
FERRULE_API FerruleStatus ferrule_instance_reset(FerruleInstance* instance);

/* Looking inside */

/* One kernel call. Later versions may add fields at the end. */
typedef struct FerruleProfileEvent {
  const char* name;    /* The graph node's name, or the symbol. Valid as long as the model. */
  const char* kernel;  /* The kernel's symbol. Valid as long as the model. */
  int64_t node;        /* The index of the node, or of the instruction, as in the metadata. */
  int64_t start_ns;    /* Since the run began. */
  int64_t duration_ns; /* Wall-clock time, or for a GPU's kernel its time on the device. */
  uint64_t flops;      /* Zero if it is not known. */
  uint64_t bytes;      /* Of its inputs, weights and outputs. */
} FerruleProfileEvent;

typedef void (*FerruleProfileCallback)(void* user, const FerruleProfileEvent* event);

/* Runs once and drops the results. Afterwards, reports each kernel call to `callback`, in order. */
FERRULE_API FerruleStatus ferrule_model_profile(const FerruleModel* model, const char* const* names,
                                                const DLTensor* inputs, size_t input_count,
                                                FerruleProfileCallback callback, void* user);

/* A JSON object with the keys "format", "header", "metadata", "graph" and "executable", as
 * docs/formats.md gives them. Release it with ferrule_string_free(). */
FERRULE_API FerruleStatus ferrule_model_describe(const FerruleModel* model, char** json);

/* The same for an artifact or a folder, without loading it, so it may be for any CPU. */
FERRULE_API FerruleStatus ferrule_describe(const char* path, char** json);

/* Null is ignored. */
FERRULE_API void ferrule_string_free(char* string);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* FERRULE_RUNTIME_H */
