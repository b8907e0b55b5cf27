gamut_find_wheel(nanobind nanobind_folder)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_folder}/cmake)

# The module only runs models. To compile one, Python starts the command.
nanobind_add_module(_runtime NB_SUPPRESS_WARNINGS NB_DOMAIN gamut arrays.cpp runtime.cpp)
target_link_libraries(_runtime PRIVATE gamut_runtime)
gamut_stand_alone(_runtime)
gamut_without_locales(_runtime)
install(TARGETS _runtime DESTINATION gamut COMPONENT python EXCLUDE_FROM_ALL)
if(GAMUT_COMPILER)
  install(TARGETS gamut DESTINATION gamut COMPONENT python EXCLUDE_FROM_ALL)
endif()
