# Only headers: the limits and the description of inputs.
add_library(ingot_frontend_common INTERFACE)
target_link_libraries(ingot_frontend_common INTERFACE ingot_graph_builder ingot_public_header)
ingot_expose(ingot_frontend_common ${CMAKE_CURRENT_SOURCE_DIR}/common)

ingot_add_component(onnx PUBLIC ingot_frontend_common PRIVATE onnx_proto)
ingot_add_component(kernel PUBLIC ingot_frontend_common)
ingot_add_component(frames PUBLIC ingot_frontend_common ingot_vision_code)
