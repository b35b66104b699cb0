# ferrule_onnx_schema: ONNX's protobuf messages, generated from the schema in the `onnx` wheel, and
# the functions by which that defines operators.

if(NOT Python_EXECUTABLE AND EXISTS ${FERRULE_ROOT}/.venv/bin/python)
  set(Python_EXECUTABLE ${FERRULE_ROOT}/.venv/bin/python)
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(Protobuf REQUIRED)

execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "from importlib.metadata import distribution as d; print(d('onnx').locate_file('onnx'))"
  OUTPUT_VARIABLE onnx_package
  OUTPUT_STRIP_TRAILING_WHITESPACE
  ERROR_QUIET)
if(NOT EXISTS "${onnx_package}/onnx-ml.proto")
  message(FATAL_ERROR "ONNX's schema comes from the onnx package, which ${Python_EXECUTABLE} lacks. "
                      "Install it, or name another interpreter with -DPython_EXECUTABLE.")
endif()

# The onnx and torch wheels define the same messages, and may share a process with the compiler.
set(onnx_generated ${CMAKE_CURRENT_BINARY_DIR}/onnx_schema)
file(READ ${onnx_package}/onnx-ml.proto onnx_schema)
string(REPLACE "package onnx;" "package ferrule.onnx.proto;" onnx_schema "${onnx_schema}")
file(CONFIGURE OUTPUT ${onnx_generated}/ferrule_onnx.proto CONTENT "@onnx_schema@" @ONLY)

add_custom_command(
  OUTPUT ${onnx_generated}/ferrule_onnx.pb.cc ${onnx_generated}/ferrule_onnx.pb.h
  COMMAND protobuf::protoc --cpp_out=lite:. ferrule_onnx.proto
  DEPENDS ${onnx_generated}/ferrule_onnx.proto
  WORKING_DIRECTORY ${onnx_generated}
  VERBATIM)

add_library(ferrule_onnx_schema STATIC ${onnx_generated}/ferrule_onnx.pb.cc)
foreach(table onnx_definitions onnx_nesting)
  add_custom_command(
    OUTPUT ${onnx_generated}/${table}.inc
    COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/${table}.py ${table}.inc
    DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${table}.py ${onnx_package}/onnx-ml.proto
    WORKING_DIRECTORY ${onnx_generated}
    VERBATIM)
  target_sources(ferrule_onnx_schema PRIVATE ${onnx_generated}/${table}.inc)
endforeach()
target_include_directories(ferrule_onnx_schema SYSTEM PUBLIC ${onnx_generated})
target_link_libraries(ferrule_onnx_schema PUBLIC protobuf::libprotobuf-lite)
target_compile_options(ferrule_onnx_schema PRIVATE -w)
