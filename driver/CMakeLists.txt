gamut_library(driver PUBLIC gamut_passes gamut_tuner PRIVATE gamut_frontend $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json>)
set_target_properties(gamut_driver PROPERTIES EXPORT_NAME gamut)
add_library(gamut::gamut ALIAS gamut_driver)
