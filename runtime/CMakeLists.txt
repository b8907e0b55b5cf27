gamut_library(runtime PUBLIC gamut_support PRIVATE $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(gamut_runtime SYSTEM PUBLIC $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>
                                                       $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/gamut/others>)
# A project that enables only C does not add these itself.
target_link_libraries(gamut_runtime INTERFACE $<INSTALL_INTERFACE:stdc++> $<INSTALL_INTERFACE:m>)
# JSON is read once, and would otherwise be a third of the library.
set_source_files_properties(manifest.cpp PROPERTIES COMPILE_OPTIONS -Os)
add_library(gamut::runtime ALIAS gamut_runtime)

# The C interface alone, as a shared library that needs no C++ library beside it.
add_library(gamut_c SHARED gamut.cpp)
target_link_libraries(gamut_c PRIVATE gamut_runtime)
target_link_options(gamut_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map $<$<CONFIG:Release>:-s>)
set_target_properties(gamut_c PROPERTIES OUTPUT_NAME gamut SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                                         CXX_VISIBILITY_PRESET default)
gamut_stand_alone(gamut_c)
gamut_without_locales(gamut_support gamut_runtime gamut_c)
install(TARGETS gamut_c)
