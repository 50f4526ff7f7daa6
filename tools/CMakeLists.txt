# The driver reads tensor files too, so they do not depend on it.
ingot_add_component(tensor_files PUBLIC ingot_frontend_onnx ingot_public_header
                    PRIVATE ${INGOT_MINIZIP})
add_subdirectory(calibration)
ingot_add_component(. PUBLIC ingot_compiler PRIVATE nlohmann_json::nlohmann_json)

include(report/page/Embed.cmake)
ingot_embed_report_page(ingot_tools)
# Its loops must reach the processor's limits.
set_source_files_properties(report/roofs.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast")
