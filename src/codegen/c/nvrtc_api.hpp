// The part of nvrtc.h that Ferrule calls. A test compares it with the toolkit's header.
#pragma once

#include <cstddef>

namespace ferrule::c_backend {

/// `Result` is an enum in which 0 is success, and `Program` is a pointer.
template <class Result, class Program>
struct NvrtcApi {
  Result (*nvrtcVersion)(int* major, int* minor);
  Result (*nvrtcGetNumSupportedArchs)(int* count);
  Result (*nvrtcGetSupportedArchs)(int* architectures);
  Result (*nvrtcCreateProgram)(Program* program, const char* source, const char* name, int headers,
                               const char* const* contents, const char* const* names);
  Result (*nvrtcDestroyProgram)(Program* program);
  Result (*nvrtcCompileProgram)(Program program, int count, const char* const* options);
  Result (*nvrtcGetProgramLogSize)(Program program, size_t* size);
  Result (*nvrtcGetProgramLog)(Program program, char* log);
  Result (*nvrtcGetPTXSize)(Program program, size_t* size);
  Result (*nvrtcGetPTX)(Program program, char* ptx);
  Result (*nvrtcGetCUBINSize)(Program program, size_t* size);
  Result (*nvrtcGetCUBIN)(Program program, char* cubin);
  const char* (*nvrtcGetErrorString)(Result result);
};

}  // namespace ferrule::c_backend

/// Applies a macro to the name of each.
#define FERRULE_FOR_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion);                     \
  X(nvrtcGetNumSupportedArchs);        \
  X(nvrtcGetSupportedArchs);           \
  X(nvrtcCreateProgram);               \
  X(nvrtcDestroyProgram);              \
  X(nvrtcCompileProgram);              \
  X(nvrtcGetProgramLogSize);           \
  X(nvrtcGetProgramLog);               \
  X(nvrtcGetPTXSize);                  \
  X(nvrtcGetPTX);                      \
  X(nvrtcGetCUBINSize);                \
  X(nvrtcGetCUBIN);                    \
  X(nvrtcGetErrorString)
