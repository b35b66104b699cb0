find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(minizip REQUIRED IMPORTED_TARGET minizip)

# The fuzzers link with these too.
add_library(ferrule_command_readers STATIC npy.cpp firmware/manifest.cpp)
target_link_libraries(ferrule_command_readers PUBLIC ferrule_formats fmt::fmt)

add_executable(
  ferrule_command
  compile.cpp file_kind.cpp graph_view.cpp main.cpp model_report.cpp npz.cpp onnxruntime.cpp peak.cpp
  session.cpp source_report.cpp svg.cpp text.cpp
  commands/bench.cpp commands/compile.cpp commands/inspect.cpp commands/profile.cpp commands/run.cpp
  commands/verify.cpp
  firmware/firmware.cpp firmware/memory_image.cpp firmware/plan_view.cpp
  firmware/report.cpp firmware/toolchain.cpp)
target_link_libraries(
  ferrule_command PRIVATE Ferrule::runtime ferrule_command_readers CLI11::CLI11
                          PkgConfig::minizip ${CMAKE_DL_LIBS})
target_include_directories(ferrule_command PRIVATE ${FERRULE_ROOT} ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(
  ferrule_command PRIVATE FERRULE_COMPILER_MODULE="libferrule_command_compiler.so"
                          FERRULE_HAS_COMPILER=$<BOOL:${FERRULE_BUILD_COMPILER}>)
# Unlike RUNPATH, an RPATH also holds where a sanitizer calls dlopen on the program's behalf.
target_link_options(ferrule_command PRIVATE LINKER:--disable-new-dtags)
# Flags and reports take no time to run, but their libraries take long to optimise.
set_source_files_properties(
  main.cpp model_report.cpp source_report.cpp commands/bench.cpp commands/inspect.cpp
  commands/profile.cpp firmware/manifest.cpp firmware/report.cpp PROPERTIES COMPILE_OPTIONS -O1)
# These loops measure the machine, so they must be at their fastest in every kind of build.
set_source_files_properties(
  peak.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast;-fno-sanitize=all")

# The command carries the text of the harness that it builds firmware with.
file(GLOB harness_files CONFIGURE_DEPENDS firmware/harness/*.[ch])
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${harness_files})
set(harness "")
foreach(path IN LISTS harness_files)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND harness "{\"${name}\", R\"harness(${text})harness\"},\n")
endforeach()
file(CONFIGURE OUTPUT harness.inc CONTENT "@harness@" @ONLY)
# This is never built, but it tells the linter how to read those files.
add_library(firmware_harness OBJECT EXCLUDE_FROM_ALL ${harness_files})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE libraries)
set_target_properties(ferrule_command PROPERTIES OUTPUT_NAME ferrule INSTALL_RPATH $ORIGIN/${libraries})
install(TARGETS ferrule_command)

if(FERRULE_BUILD_COMPILER)
  add_library(ferrule_command_compiler MODULE compiler_module.cpp)
  target_link_libraries(ferrule_command_compiler PRIVATE Ferrule::compiler)
  target_include_directories(ferrule_command_compiler PRIVATE ${FERRULE_ROOT})
  set_target_properties(ferrule_command_compiler PROPERTIES INSTALL_RPATH $ORIGIN)
  add_dependencies(ferrule_command ferrule_command_compiler)
  install(TARGETS ferrule_command_compiler LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
