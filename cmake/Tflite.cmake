# ferrule_tflite_schema: readers of TFLite's FlatBuffers, generated from the schema in LiteRT's wheel.

find_package(FlatBuffers REQUIRED)

set(tflite_generated ${CMAKE_CURRENT_BINARY_DIR}/tflite_schema)
file(MAKE_DIRECTORY ${tflite_generated})
add_custom_command(
  OUTPUT ${tflite_generated}/ferrule_tflite_generated.h
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/tflite_schema.py ferrule_tflite.fbs
  COMMAND flatbuffers::flatc --cpp --scoped-enums ferrule_tflite.fbs
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/tflite_schema.py
  WORKING_DIRECTORY ${tflite_generated}
  VERBATIM)

# The readers and the verifier are all inline, so only the headers of FlatBuffers are used.
add_library(ferrule_tflite_schema INTERFACE ${tflite_generated}/ferrule_tflite_generated.h)
target_include_directories(
  ferrule_tflite_schema SYSTEM
  INTERFACE ${tflite_generated} $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)
