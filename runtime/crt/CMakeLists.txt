# The C runtime. For firmware, a build may add this folder alone: it needs a C99 compiler and
# <dlpack/dlpack.h>, and of the C library, only <string.h>.
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(FerruleCrt LANGUAGES C)
endif()

cmake_path(SET headers NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../include)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ferrule_crt STATIC ${sources})
add_library(Ferrule::crt ALIAS ferrule_crt)
target_include_directories(ferrule_crt PUBLIC
  $<BUILD_INTERFACE:${headers}> $<BUILD_INTERFACE:${headers}/ferrule/compat>
  $<INSTALL_INTERFACE:include/ferrule/compat>)
target_compile_definitions(ferrule_crt PRIVATE FERRULE_CRT_SMALL_FLOATS)
target_compile_options(ferrule_crt PRIVATE
  -pedantic -ffunction-sections -fdata-sections $<$<CONFIG:Release>:-Os>)
set_target_properties(ferrule_crt PROPERTIES
  EXPORT_NAME crt
  C_STANDARD 99
  C_EXTENSIONS OFF
  ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

# A cross compiler must not see the host's other headers, so it gets a copy of this one.
if(CMAKE_CROSSCOMPILING)
  find_file(FERRULE_DLPACK_HEADER dlpack/dlpack.h PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  configure_file(${FERRULE_DLPACK_HEADER} include/dlpack/dlpack.h COPYONLY)
  target_include_directories(ferrule_crt PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>)
endif()
