# libferrule_gpu.so, which the runtime opens from beside itself when a model needs a GPU. The drivers
# are opened in turn, so this builds with no toolkit and no headers.

# The compiler asks only whether there is a GPU.
add_library(ferrule_device_probe STATIC cuda_api.cpp driver_library.cpp opencl_api.cpp probe.cpp)
target_link_libraries(ferrule_device_probe PUBLIC ferrule_formats Threads::Threads ${CMAKE_DL_LIBS})

add_library(ferrule_gpu MODULE
  copier.cpp cuda.cpp drivers.cpp opencl.cpp pool.cpp queue.cpp replayer.cpp session.cpp
  strided_copy.cpp)
target_link_libraries(ferrule_gpu PRIVATE ferrule_device_probe ferrule_runtime_core)
target_compile_definitions(ferrule_gpu PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")
target_link_options(ferrule_gpu PRIVATE
  LINKER:--gc-sections,--no-undefined,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/../exports.map)
