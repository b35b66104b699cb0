# Firmware that reads digits, with the model compiled to C as part of its build. With `ferrule` on
# the PATH, this builds it for a Cortex-M4 and runs it under QEMU:
#
#   cmake -S examples/firmware -B build/m4 --toolchain cortex-m.cmake -DCORE=cortex-m4
#   cmake --build build/m4 --target run
#
# CORE may also be cortex-m55. With no toolchain file, the same program is built for the host.
cmake_minimum_required(VERSION 3.25)
project(Firmware LANGUAGES C)

# Ferrule's own build has the command as a target.
if(TARGET ferrule_command)
  set(FERRULE ferrule_command)
else()
  find_program(FERRULE ferrule REQUIRED)
endif()
set(CORE c CACHE STRING "Ferrule's target")
set(digits ${CMAKE_CURRENT_SOURCE_DIR}/../digits)
set(model ${CMAKE_CURRENT_BINARY_DIR}/model)

# The build fails if the model's arena does not fit in the RAM that is set aside for it.
add_custom_command(
  OUTPUT ${model}/digits.c ${model}/digits.h ${model}/digits.weights.h
  COMMAND ${FERRULE} compile ${digits}/digits.onnx --emit c --name digits --target ${CORE}
          --ram-limit 32K -o ${model}
  DEPENDS ${FERRULE} ${digits}/digits.onnx
  VERBATIM)

# These stand in for a sensor.
file(STRINGS ${digits}/samples.csv samples REGEX "^[0-9]")
list(TRANSFORM samples REPLACE "^([0-9]),(.*)$" "{\\1, {\\2}},\n")
string(JOIN "" samples ${samples})
file(CONFIGURE OUTPUT samples.inc CONTENT "${samples}")

add_executable(read_digits main.c ${model}/digits.c)
target_include_directories(read_digits PRIVATE ${model} ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(read_digits PRIVATE -O3 -Wall -Wextra)
set_target_properties(read_digits PROPERTIES C_STANDARD 99)

if(CMAKE_SYSTEM_NAME STREQUAL Generic)
  # For a real board, replace the start-up code, the memories and the semihosted C library.
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/board.ld)
  target_sources(read_digits PRIVATE ../crt/board.c)
  target_link_options(read_digits PRIVATE -T${script} --specs=rdimon.specs
                      LINKER:--gc-sections,--print-memory-usage)
  set_target_properties(read_digits PROPERTIES SUFFIX .elf LINK_DEPENDS ${script})
endif()

if(PROJECT_IS_TOP_LEVEL)
  add_custom_target(run COMMAND read_digits USES_TERMINAL)
endif()
