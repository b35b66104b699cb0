# A fuzzer for each reader. The `fuzz` preset links them with libFuzzer, and the others with a seeded
# stand-in for it, which the Python tests run.
option(FERRULE_LIBFUZZER "Link the fuzzers with libFuzzer" OFF)

if(FERRULE_LIBFUZZER)
  add_library(fuzz_main INTERFACE)
  target_link_options(fuzz_main INTERFACE -fsanitize=fuzzer)
else()
  add_library(fuzz_main STATIC seeded.cpp)
  target_link_libraries(fuzz_main PRIVATE ferrule_formats)
  # Code that was not built for it still has its copies, its frees and its leaks checked.
  target_link_options(fuzz_main INTERFACE -fsanitize=address)
endif()

add_custom_target(fuzzers)

# ferrule_fuzzer(<name> <libraries>...) builds <name>.cpp into fuzz_<name>.
function(ferrule_fuzzer name)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_main ${ARGN})
  add_dependencies(fuzzers fuzz_${name})
endfunction()

foreach(name bundle bytecode graph params sections)
  ferrule_fuzzer(${name} ferrule_formats)
endforeach()
foreach(name composite onnx tflite)
  ferrule_fuzzer(${name} ferrule_import ferrule_passes)
endforeach()
ferrule_fuzzer(embedded ferrule_crt ferrule_formats)
ferrule_fuzzer(manifest ferrule_command_readers)
ferrule_fuzzer(npy ferrule_command_readers)
ferrule_fuzzer(object ferrule_external)
