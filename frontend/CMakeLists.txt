gamut_find_wheel(onnx onnx_folder)

# The schema gets a package of its own, so that gamut can share a process with other readers of ONNX.
file(READ ${onnx_folder}/onnx-ml.proto schema)
string(REPLACE "package onnx;" "package gamut.onnx;" schema "${schema}")
if(NOT schema MATCHES "\noption optimize_for")
  string(APPEND schema "\noption optimize_for = LITE_RUNTIME;\n")
endif()
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(GENERATE OUTPUT ${generated}/onnx.proto CONTENT "${schema}")
add_custom_command(
  OUTPUT ${generated}/onnx.pb.cc ${generated}/onnx.pb.h
  COMMAND ${PROTOC} --cpp_out=. onnx.proto
  WORKING_DIRECTORY ${generated}
  DEPENDS ${generated}/onnx.proto)
set_source_files_properties(${generated}/onnx.pb.cc PROPERTIES COMPILE_OPTIONS -w)

add_custom_command(
  OUTPUT ${generated}/onnx_functions.inc
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/embed_functions.py ${generated}/onnx_functions.inc
  DEPENDS embed_functions.py)

gamut_library(frontend PUBLIC gamut_ir PRIVATE ${PROTOBUF_ARCHIVE})
target_sources(gamut_frontend PRIVATE ${generated}/onnx.pb.cc ${generated}/onnx.pb.h ${generated}/onnx_functions.inc)
target_include_directories(gamut_frontend SYSTEM PRIVATE ${generated})
