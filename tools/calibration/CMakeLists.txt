ingot_add_component(. PUBLIC ingot_codegen ingot_engine ingot_tools_tensor_files
                    PRIVATE ingot_frontend_frames ingot_photos nlohmann_json::nlohmann_json)
# These loops go over every activation of every sample, and over every weight.
set_source_files_properties(choices.cpp ranges.cpp statistics.cpp PROPERTIES COMPILE_OPTIONS -O3)
