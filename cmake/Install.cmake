# Installs the libraries for find_package(gamut) and pkg-config. Every path to gamut's own files is relative.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gamut)

install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/gamut/others/dlpack)
install(EXPORT gamut NAMESPACE gamut:: FILE gamut-targets.cmake DESTINATION ${package_folder})
configure_package_config_file(cmake/gamut-config.cmake.in gamut-config.cmake INSTALL_DESTINATION ${package_folder}
                              PATH_VARS CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(gamut-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/gamut-config.cmake ${PROJECT_BINARY_DIR}/gamut-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH up_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/gamut-runtime.pc.in gamut-runtime.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gamut-runtime.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(GAMUT_COMPILER)
  install(IMPORTED_RUNTIME_ARTIFACTS Halide::Halide DESTINATION ${CMAKE_INSTALL_LIBDIR}/gamut)
  install(TARGETS gamut)
endif()
