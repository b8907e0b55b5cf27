# Declares the library in the current folder. Its include root holds a single link back to the folder, so a target
# sees only the folders that it links, and an include against the layering fails to compile.
function(gamut_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp internal/*.cpp)
  add_library(gamut_${name} STATIC ${sources})
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root}/gamut)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/gamut/${name} SYMBOLIC)
  target_include_directories(gamut_${name} PUBLIC $<BUILD_INTERFACE:${root}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(gamut_${name} PUBLIC cxx_std_23)
  target_link_libraries(gamut_${name} ${ARGN})
  set_target_properties(gamut_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS gamut_${name} EXPORT gamut)
  install(DIRECTORY ./ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/gamut/${name} FILES_MATCHING PATTERN *.h PATTERN internal EXCLUDE)
endfunction()

# Has a program or a shared library carry the parts of the C++ library that it uses. The system's is often older than
# the compiler's, and a host program may have loaded it first.
function(gamut_stand_alone target)
  target_link_options(${target} PRIVATE $<$<CONFIG:Release>:-static-libstdc++> LINKER:--exclude-libs,ALL,--gc-sections)
endfunction()

# For all code that goes into the runtime, whose size C++'s locales would double.
function(gamut_without_locales)
  foreach(target ${ARGN})
    target_compile_definitions(${target} PRIVATE [[FMT_STATIC_THOUSANDS_SEPARATOR=',']])
  endforeach()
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
