find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED CONFIG)
ingot_add_component(frontend PUBLIC ingot_graph PRIVATE onnx_proto)
