# Declares the library in the current folder. Its include root holds a single link back to the folder, so a target
# sees only the folders that it links, and an include against the layering fails to compile.
function(gamut_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp internal/*.cpp)
  add_library(gamut_${name} STATIC ${sources})
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root}/gamut)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/gamut/${name} SYMBOLIC)
  target_include_directories(gamut_${name} PUBLIC ${root})
  target_compile_features(gamut_${name} PUBLIC cxx_std_23)
  target_link_libraries(gamut_${name} ${ARGN})
endfunction()

# The folder of an installed Python package, found without importing it.
function(gamut_find_wheel package result)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder
    OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT folder)
    message(FATAL_ERROR "${Python_EXECUTABLE} has no package '${package}'. scripts/setup installs what gamut needs.")
  endif()
  set(${result} ${folder} PARENT_SCOPE)
endfunction()
