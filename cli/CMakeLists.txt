file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gamut ${sources})
target_link_libraries(gamut PRIVATE gamut_driver gamut_frontend CLI11::CLI11 nlohmann_json::nlohmann_json)
gamut_stand_alone(gamut)
# Halide is in its own wheel beside gamut's, or among the installed libraries.
set_target_properties(gamut PROPERTIES INSTALL_RPATH "$ORIGIN/../halide/lib64;$ORIGIN/../${CMAKE_INSTALL_LIBDIR}/gamut")
