gamut_find_wheel(halide halide_folder)
list(APPEND CMAKE_PREFIX_PATH ${halide_folder} ${halide_folder}/lib64/cmake)
find_package(Halide 21 REQUIRED COMPONENTS Halide GLOBAL)

# LLD's own CMake package links the shared LLVM.
execute_process(COMMAND ${LLVM_CONFIG} --link-static --libfiles all-targets lto dtlto option passes debuginfodwarf
                OUTPUT_VARIABLE llvm_archives COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(llvm_archives UNIX_COMMAND "${llvm_archives}")

gamut_library(codegen PUBLIC gamut_schedule gamut_runtime
              PRIVATE $<BUILD_LOCAL_INTERFACE:Halide::Halide> $<INSTALL_INTERFACE:gamut::halide>
                      ${lldELF_ARCHIVE} ${lldCommon_ARCHIVE} ${llvm_archives} ${ZLIB_ARCHIVE} ${ZSTD_ARCHIVE})
target_include_directories(gamut_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIR})
