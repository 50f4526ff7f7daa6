add_executable(ingot-yolo11n yolo11n/main.cpp yolo11n/network.cpp yolo11n/onnx_writer.cpp)
target_link_libraries(ingot-yolo11n PRIVATE onnx_proto)
ingot_expose(ingot-yolo11n ${CMAKE_CURRENT_SOURCE_DIR})
ingot_set_warnings(ingot-yolo11n)
