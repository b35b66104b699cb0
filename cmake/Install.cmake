# `cmake --install`: the headers, both libraries and find_package(Ferrule). The command and the
# Python package install themselves.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Ferrule)
install(DIRECTORY include/ferrule TYPE INCLUDE)
install(TARGETS ferrule_runtime ferrule_crt ferrule_micro ferrule_compiler EXPORT Ferrule
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ferrule_gpu LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT Ferrule NAMESPACE Ferrule:: FILE FerruleConfig.cmake DESTINATION ${package_folder})

write_basic_package_version_file(FerruleConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/FerruleConfigVersion.cmake DESTINATION ${package_folder})
