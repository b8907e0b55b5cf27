# A project of its own, which scripts/check-install builds against an installed gamut.
cmake_minimum_required(VERSION 4.4)
project(outside LANGUAGES C)
set(examples ${CMAKE_CURRENT_SOURCE_DIR}/../../examples)

find_package(gamut 0.1 REQUIRED)
add_executable(embed_runtime ${examples}/embed_runtime.c)
target_link_libraries(embed_runtime PRIVATE gamut::runtime)

if(TARGET gamut::gamut)
  enable_language(CXX)
  add_executable(build_module ${examples}/build_module.cpp)
  target_link_libraries(build_module PRIVATE gamut::gamut)
endif()
