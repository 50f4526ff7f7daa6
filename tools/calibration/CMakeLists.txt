find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
if(NOT STB_INCLUDE_DIR)
  message(FATAL_ERROR "--calibrate reads photos with stb: install libstb-dev, or set STB_INCLUDE_DIR")
endif()

# Photos must be read and letterboxed just as a deployed detector does it, so this is detect's code.
set(detect ${PROJECT_SOURCE_DIR}/examples/detect)
add_library(ingot_photos STATIC ${detect}/orientation.cpp ${detect}/photo.cpp ${detect}/stb.cpp
                                ${detect}/yolo/letterbox.cpp)
target_include_directories(ingot_photos PUBLIC ${detect})
target_include_directories(ingot_photos SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_compile_options(ingot_photos PRIVATE -w $<$<NOT:$<CONFIG:Debug>>:-O2>)

ingot_add_component(. PUBLIC ingot_codegen ingot_engine ingot_tools_tensor_files
                    PRIVATE ingot_frontend_frames ingot_photos nlohmann_json::nlohmann_json)
# These loops go over every activation of every sample, and over every weight.
set_source_files_properties(choices.cpp ranges.cpp statistics.cpp PROPERTIES COMPILE_OPTIONS -O3)
