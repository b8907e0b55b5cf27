gamut_find_wheel(halide halide_folder)
list(APPEND CMAKE_PREFIX_PATH ${halide_folder} ${halide_folder}/lib64/cmake)
find_package(Halide 21 REQUIRED COMPONENTS Halide)
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_INSTALL_PREFIX})

gamut_library(codegen PUBLIC gamut_schedule gamut_runtime PRIVATE Halide::Halide lldELF lldCommon LLVM)
target_include_directories(gamut_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${LLD_INCLUDE_DIRS})
