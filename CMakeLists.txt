cmake_minimum_required(VERSION 4.4)
project(gamut VERSION 0.1.0 LANGUAGES C CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "gamut needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Name a newer one in CC and CXX, and remove the build folder.")
endif()

option(GAMUT_TESTS "Add the tests and examples, which the target `tests` builds" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
add_compile_options(-Wall -Wextra)
# GCC raises this falsely on nested aggregates and on optionals.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
add_compile_definitions(GAMUT_VERSION="${PROJECT_VERSION}")

include(cmake/Library.cmake)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

foreach(folder support runtime ir frontend passes schedule codegen tuner driver cli python)
  add_subdirectory(${folder})
endforeach()

if(GAMUT_TESTS)
  enable_testing()
  add_custom_target(tests)
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
