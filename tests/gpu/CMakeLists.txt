ferrule_test(gpu ferrule_harness)

# The toolkit's header, where there is one, is what Ferrule's own declarations are checked against.
find_path(FERRULE_NVRTC_INCLUDE nvrtc.h PATHS /usr/local/cuda/include)
if(FERRULE_NVRTC_INCLUDE)
  target_include_directories(gpu_test SYSTEM PRIVATE ${FERRULE_NVRTC_INCLUDE})
endif()

# PoCL runs a block's threads in turn, so it hides races and missing barriers. Oclgrind reports them,
# with stray accesses and uninitialised values, but leaves the exit status alone.
find_program(FERRULE_OCLGRIND oclgrind)
if(FERRULE_OCLGRIND)
  add_test(NAME gpu_races COMMAND ${FERRULE_OCLGRIND} --data-races --uniform-writes --check-api
    $<TARGET_FILE:gpu_test> --gtest_filter=Schedules.*:Random/*/0:Random/*/1)
  set_tests_properties(gpu_races PROPERTIES FAIL_REGULAR_EXPRESSION
    "data race;Invalid (read|write);Unaligned;divergence;[Oo]clgrind.*(error|ERROR)")
endif()
