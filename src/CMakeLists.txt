# The compiler. Each folder is a static library that may use only those listed before it.

# ferrule_layer(<folder> <libraries>...) builds every source file under <folder>.
function(ferrule_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(ferrule_${folder} STATIC ${sources})
  target_link_libraries(ferrule_${folder} PUBLIC ${ARGN})
endfunction()

ferrule_layer(support fmt::fmt Threads::Threads)
target_include_directories(ferrule_support PUBLIC ${FERRULE_ROOT}/src ${FERRULE_ROOT}/include ${FERRULE_ROOT})
ferrule_layer(graph ferrule_support)
ferrule_layer(external ferrule_graph ferrule_formats)
include(${FERRULE_ROOT}/cmake/PackedHeader.cmake)
include(${FERRULE_ROOT}/cmake/Onnx.cmake)
include(${FERRULE_ROOT}/cmake/Tflite.cmake)
ferrule_layer(import ferrule_external ferrule_onnx_schema)
target_link_libraries(ferrule_import PRIVATE ferrule_tflite_schema)
ferrule_layer(passes ferrule_graph)
ferrule_layer(loops ferrule_passes)
ferrule_layer(schedule ferrule_loops)
include(${FERRULE_ROOT}/cmake/Llvm.cmake)
ferrule_layer(codegen ferrule_schedule ferrule_formats)
target_link_libraries(ferrule_codegen PRIVATE ferrule_llvm)
ferrule_layer(emit ferrule_codegen)
# An archive that the linker meets after LLVM would leave local symbols in the dynamic table.
ferrule_layer(driver ferrule_device_probe ferrule_import ferrule_emit)
set_property(SOURCE driver/cache.cpp PROPERTY COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")
