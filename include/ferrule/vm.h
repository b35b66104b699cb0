/* The virtual machine by itself: executables, and calls to any of their functions with tensors,
 * ADTs and closures. To run a compiled model, <ferrule/runtime.h> is all that it takes.
 *
 * Failure is reported as there. Handles may be freed in any order, and freeing null is ignored.
 * Threads may share a handle, unless one passes it to a function that does not take it as const.
 * Bytecode is untrusted, but a library is native code.
 */
#ifndef FERRULE_VM_H
#define FERRULE_VM_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include "ferrule/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Releases bytes that a function here has stored. */
FERRULE_API void ferrule_bytes_free(void* data);

/* Libraries of kernels */

typedef struct FerruleLibrary FerruleLibrary;

/* Opens an artifact, a folder, or a library that Ferrule or TVM built. Its code is not loaded until
 * it is needed, so it may be for any CPU. */
FERRULE_API FerruleStatus ferrule_library_open(const char* path, FerruleLibrary** library);

/* The same from memory, which is copied. */
FERRULE_API FerruleStatus ferrule_library_open_bytes(const void* data, size_t size,
                                                     FerruleLibrary** library);

/* The file as it was opened, or a folder's kernels.so. The bytes are valid as long as the library.
 */
FERRULE_API const void* ferrule_library_bytes(const FerruleLibrary* library, size_t* size);

FERRULE_API void ferrule_library_free(FerruleLibrary* library);

/* Executables */

typedef struct FerruleExecutable FerruleExecutable;

/* Reads and verifies a code.ro or a .VMExecutable file. It never loads native code. */
FERRULE_API FerruleStatus ferrule_executable_load(const char* path, FerruleExecutable** executable);

/* The same from memory, which is copied. */
FERRULE_API FerruleStatus ferrule_executable_load_bytes(const void* data, size_t size,
                                                        FerruleExecutable** executable);

/* The executable that an artifact, a folder or a one-file library from TVM carries, with that as
 * its library, or null if it carries none. */
FERRULE_API FerruleStatus ferrule_library_executable(const FerruleLibrary* library,
                                                     FerruleExecutable** executable);

FERRULE_API void ferrule_executable_free(FerruleExecutable* executable);

/* Says where the kernels are. An executable needs a library only to run, and only if it has any. */
FERRULE_API FerruleStatus ferrule_executable_set_library(FerruleExecutable* executable,
                                                         const FerruleLibrary* library);

/* Stores a new handle, or null if it has no library. */
FERRULE_API FerruleStatus ferrule_executable_library(const FerruleExecutable* executable,
                                                     FerruleLibrary** library);

/* Writes a .VMExecutable file if the path ends so, and otherwise a code.ro file, atomically. */
FERRULE_API FerruleStatus ferrule_executable_save(const FerruleExecutable* executable,
                                                  const char* path);

/* Stores the bytes of a code.ro file. */
FERRULE_API FerruleStatus ferrule_executable_save_bytes(const FerruleExecutable* executable,
                                                        void** data, size_t* size);

/* Moves each constant of at least `byte_limit` bytes to a params file, and keeps only its name. */
FERRULE_API FerruleStatus ferrule_executable_move_late_bound(FerruleExecutable* executable,
                                                             const char* path, uint64_t byte_limit);

/* Takes those constants back. The file must hold them all, and nothing else. */
FERRULE_API FerruleStatus ferrule_executable_load_late_bound(FerruleExecutable* executable,
                                                             const char* path);

/* The same two, with the params file in memory. */
FERRULE_API FerruleStatus ferrule_executable_move_late_bound_bytes(FerruleExecutable* executable,
                                                                   uint64_t byte_limit, void** data,
                                                                   size_t* size);
FERRULE_API FerruleStatus ferrule_executable_load_late_bound_bytes(FerruleExecutable* executable,
                                                                   const void* data, size_t size);

/* Looking inside. Each name is valid as long as the executable, and is null past the last. */

FERRULE_API const char* ferrule_executable_function(const FerruleExecutable* executable,
                                                    size_t function);
FERRULE_API const char* ferrule_executable_parameter(const FerruleExecutable* executable,
                                                     size_t function, size_t parameter);
FERRULE_API const char* ferrule_executable_kernel(const FerruleExecutable* executable,
                                                  size_t kernel);

/* Fails if no function has the name. */
FERRULE_API FerruleStatus ferrule_executable_find_function(const FerruleExecutable* executable,
                                                           const char* name, size_t* function);

typedef enum FerruleListing {
  FERRULE_LISTING_CODE = 0,
  FERRULE_LISTING_CONSTANTS = 1,
  FERRULE_LISTING_DEVICES = 2,
  FERRULE_LISTING_KERNELS = 3,
  FERRULE_LISTING_STATISTICS = 4,
  FERRULE_LISTING_JSON = 5 /* All of it, as docs/formats.md gives it. The others are for people. */
} FerruleListing;

/* Release the text with ferrule_string_free(). */
FERRULE_API FerruleStatus ferrule_executable_list(const FerruleExecutable* executable,
                                                  FerruleListing listing, char** text);

/* Values
 *
 * A value never changes. Results may share memory with arguments, constants and each other, and may
 * outlive their machine. */

typedef struct FerruleValue FerruleValue;

typedef enum FerruleValueKind {
  FERRULE_VALUE_TENSOR = 0,
  FERRULE_VALUE_ADT = 1,
  FERRULE_VALUE_CLOSURE = 2,
  FERRULE_VALUE_STORAGE = 3 /* It can only be passed back. */
} FerruleValueKind;

/* Copies a tensor with any strides. One on a GPU stays there. */
FERRULE_API FerruleStatus ferrule_value_copy_tensor(const DLTensor* tensor, FerruleValue** value);

/* Takes the tensor over, even on failure, and copies it only if it has gaps or is not aligned to
 * its elements. Any thread may come to call its deleter. */
FERRULE_API FerruleStatus ferrule_value_take_tensor(DLManagedTensor* tensor, FerruleValue** value);

/* A tuple has the tag 0. The fields remain the caller's to free. */
FERRULE_API FerruleStatus ferrule_value_make_adt(int32_t tag, const FerruleValue* const* fields,
                                                 size_t count, FerruleValue** value);

/* Another reference to the same value, to be freed as well. */
FERRULE_API FerruleValue* ferrule_value_share(const FerruleValue* value);

FERRULE_API void ferrule_value_free(FerruleValue* value);

FERRULE_API FerruleValueKind ferrule_value_kind(const FerruleValue* value);

/* Each of the following fails for a value of another kind. */

/* Describes the compact elements, which are valid as long as the value. Do not write to them. */
FERRULE_API FerruleStatus ferrule_value_tensor(const FerruleValue* value, DLTensor* tensor);

/* A copy of them on their device, for ferrule_tensor_free() or anything that takes DLPack. */
FERRULE_API FerruleStatus ferrule_value_to_dlpack(const FerruleValue* value,
                                                  DLManagedTensor** tensor);

FERRULE_API FerruleStatus ferrule_value_tag(const FerruleValue* value, int32_t* tag);

/* The index of a closure's function. */
FERRULE_API FerruleStatus ferrule_value_function(const FerruleValue* value, size_t* function);

/* The fields of an ADT, or what a closure has captured. Free each that you get. */
FERRULE_API FerruleStatus ferrule_value_field_count(const FerruleValue* value, size_t* count);
FERRULE_API FerruleStatus ferrule_value_field(const FerruleValue* value, size_t index,
                                              FerruleValue** field);

/* Machines
 *
 * Any number of threads may call one machine at once, and a call that fails leaves it as it was. */

typedef struct FerruleVm FerruleVm;

/* It runs the executable as that is now. `options` gives its threads and limits, and may be null.
 */
FERRULE_API FerruleStatus ferrule_vm_create(const FerruleExecutable* executable,
                                            const FerruleLoadOptions* options, FerruleVm** vm);

/* No call may be in progress. */
FERRULE_API void ferrule_vm_free(FerruleVm* vm);

/* The arguments remain the caller's to free, and are copied to the devices that the function needs
 * them on. Results are where the function leaves them, and any GPU has finished with them. */
FERRULE_API FerruleStatus ferrule_vm_invoke(const FerruleVm* vm, const char* function,
                                            const FerruleValue* const* arguments, size_t count,
                                            FerruleValue** result);

/* The closure is one that this machine returned. */
FERRULE_API FerruleStatus ferrule_vm_invoke_closure(const FerruleVm* vm,
                                                    const FerruleValue* closure,
                                                    const FerruleValue* const* arguments,
                                                    size_t count, FerruleValue** result);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* FERRULE_VM_H */
