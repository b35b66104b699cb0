# A program that has this loaded takes it for CUDA's driver. It has a folder of its own, so that no
# other does.
add_library(mock_cuda SHARED mocks/cuda.cpp)
target_include_directories(mock_cuda PUBLIC ${FERRULE_ROOT})
set_target_properties(mock_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/mock)

add_library(mock_gpu_kernels MODULE mocks/kernels.cpp)
target_link_libraries(mock_gpu_kernels PRIVATE ferrule_formats)
target_compile_options(mock_cuda PRIVATE -O0)
target_compile_options(mock_gpu_kernels PRIVATE -O0)

ferrule_test(devices Ferrule::runtime ferrule_device_probe mock_cuda)
add_dependencies(devices_test mock_gpu_kernels)
target_compile_definitions(devices_test PRIVATE MOCK_GPU_KERNELS="$<TARGET_FILE:mock_gpu_kernels>")

find_path(FERRULE_CUDA_HEADERS cuda.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(FERRULE_CUDA_HEADERS)
  target_include_directories(devices_test SYSTEM PRIVATE ${FERRULE_CUDA_HEADERS})
endif()
find_program(FERRULE_PTXAS ptxas HINTS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin)
target_compile_definitions(devices_test PRIVATE PTXAS="${FERRULE_PTXAS}")

# Oclgrind checks each call of OpenCL, and reports on its standard error. It would also report the
# calls that are meant to fail, and it serves one thread.
find_program(FERRULE_OCLGRIND oclgrind)
if(FERRULE_OCLGRIND AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME devices_under_oclgrind COMMAND ${FERRULE_OCLGRIND} --check-api --data-races
           $<TARGET_FILE:devices_test> --gtest_filter=*/opencl:-*Threads*:*Limits*:GpuFailure*)
  set_tests_properties(devices_under_oclgrind PROPERTIES
    FAIL_REGULAR_EXPRESSION "Oclgrind - |Invalid (read|write)|data race")
endif()
