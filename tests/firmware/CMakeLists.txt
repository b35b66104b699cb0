# The tests link runner.c with each model. For the Cortex-M4 it is built here, with the C runtime,
# into one object.
add_library(host_runner STATIC runner.c)
target_link_libraries(host_runner PRIVATE Ferrule::crt)
set_target_properties(host_runner PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

find_file(FERRULE_DLPACK_HEADER dlpack/dlpack.h REQUIRED)
configure_file(${FERRULE_DLPACK_HEADER} include/dlpack/dlpack.h COPYONLY)
file(GLOB crt CONFIGURE_DEPENDS ${FERRULE_ROOT}/runtime/crt/*.c)
file(GLOB headers CONFIGURE_DEPENDS ${FERRULE_ROOT}/runtime/crt/*.h ${FERRULE_ROOT}/include/ferrule/*.h)
set(sources ${CMAKE_CURRENT_SOURCE_DIR}/runner.c ${FERRULE_ROOT}/examples/crt/board.c ${crt})
add_custom_command(
  OUTPUT board_runner.o
  COMMAND arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard -std=c99 -pedantic -Os -Wall -Wextra
          -Werror -DFERRULE_CRT_SMALL_FLOATS -Iinclude -I${FERRULE_ROOT}/include -I${FERRULE_ROOT}/include/ferrule/compat
          -r ${sources} -o board_runner.o
  DEPENDS ${sources} ${headers}
  VERBATIM)

ferrule_test(firmware ferrule_harness aarch64_paths)
add_custom_target(board_runner DEPENDS board_runner.o)
add_dependencies(firmware_test board_runner)
target_compile_definitions(firmware_test PRIVATE
  BOARD_RUNNER="${CMAKE_CURRENT_BINARY_DIR}/board_runner.o" FERRULE_SOURCE_DIR="${FERRULE_ROOT}"
  CRT_INCLUDES="'-I${CMAKE_CURRENT_BINARY_DIR}/include' '-I${FERRULE_ROOT}/include'")

# The tests compile this themselves. As a target it gets the warnings and the linter too.
add_library(c_runner OBJECT c_runner.c)
