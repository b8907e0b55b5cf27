gamut_library(tuner PUBLIC gamut_codegen PRIVATE ${SQLITE_ARCHIVE} $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json>)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS internal/report.html)
file(READ internal/report.html page)
file(CONFIGURE OUTPUT generated/report_page.inc CONTENT "R\"html(@page@)html\"\n" @ONLY)
target_include_directories(gamut_tuner PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_source_files_properties(internal/peak.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
