# The runtime. It builds alone, with `cmake -S runtime`: it needs no LLVM and nothing from src/.
cmake_minimum_required(VERSION 3.25)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  file(STRINGS ../CMakeLists.txt version REGEX "^project")
  string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
  project(FerruleRuntime VERSION ${version} LANGUAGES C CXX)
  include(../cmake/Settings.cmake)
endif()

add_subdirectory(crt)
add_subdirectory(micro)

find_package(nlohmann_json REQUIRED)

# Loading a model takes little time beside running it, so code is kept small unless it is listed here.
# GCC would split these files' functions into hot and cold parts, each with its own unwinding tables.
set_source_files_properties(
  core/binding.cpp core/hooks.cpp core/kernel_host.cpp core/sorting.cpp core/tensor.cpp
  core/thread_pool.cpp graph/executor.cpp vm/heap.cpp vm/interpreter.cpp vm/kernel_call.cpp
  PROPERTIES COMPILE_OPTIONS
  "$<$<CONFIG:Release>:-O2>;$<$<CXX_COMPILER_ID:GNU>:-fno-reorder-blocks-and-partition>")

# The shared library is optimised as a whole. The layers' other users link with their plain code.
set(whole_program $<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>)
set(is_shared_library $<STREQUAL:$<TARGET_PROPERTY:NAME>,ferrule_runtime>)

function(ferrule_keep_small target)
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections
    $<$<CONFIG:Release>:-Oz> "$<${whole_program}:-flto;-ffat-lto-objects>")
  # Each assertion in the JSON library would keep the full name of its template.
  target_compile_definitions(${target} PRIVATE $<$<CONFIG:Release>:NDEBUG>)
endfunction()

# ferrule_runtime_layer(<target> <folder> <libraries>...) builds the source files in <folder>.
function(ferrule_runtime_layer target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC ${ARGN})
  ferrule_keep_small(${target})
  target_link_options(${target} INTERFACE
    "$<${whole_program}:$<IF:${is_shared_library},-flto;-flto-partition=one,-fno-lto>>")
endfunction()

ferrule_runtime_layer(ferrule_formats formats nlohmann_json::nlohmann_json)
target_include_directories(ferrule_formats PUBLIC ${FERRULE_ROOT}/include ${FERRULE_ROOT})
ferrule_runtime_layer(ferrule_runtime_core core ferrule_formats Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(ferrule_runtime_core PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")
ferrule_runtime_layer(ferrule_runtime_graph graph ferrule_runtime_core)
ferrule_runtime_layer(ferrule_runtime_vm vm ferrule_runtime_core)
ferrule_runtime_layer(ferrule_runtime_model model ferrule_runtime_graph ferrule_runtime_vm)

add_subdirectory(devices)

add_library(ferrule_runtime SHARED
  c_api.cpp function_api.cpp gpu_api.cpp graph_api.cpp kernel_api.cpp vm_api.cpp)
add_library(Ferrule::runtime ALIAS ferrule_runtime)
ferrule_keep_small(ferrule_runtime)
target_link_libraries(ferrule_runtime PRIVATE ferrule_runtime_model)
add_dependencies(ferrule_runtime ferrule_gpu)
target_include_directories(ferrule_runtime PUBLIC $<BUILD_INTERFACE:${FERRULE_ROOT}/include>)
target_compile_definitions(ferrule_runtime PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")
target_link_options(ferrule_runtime PRIVATE
  LINKER:--gc-sections,-z,noseparate-code,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ferrule_runtime PROPERTIES
  EXPORT_NAME runtime
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
