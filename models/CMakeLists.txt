find_package(Protobuf REQUIRED)
find_library(INGOT_ONNX_PROTO onnx_proto REQUIRED)

add_executable(ingot-yolo11n yolo11n/main.cpp yolo11n/network.cpp yolo11n/onnx_writer.cpp)
target_compile_definitions(ingot-yolo11n PRIVATE ONNX_ML=1 ONNX_NAMESPACE=onnx)
target_link_libraries(ingot-yolo11n PRIVATE ${INGOT_ONNX_PROTO} protobuf::libprotobuf)
ingot_expose(ingot-yolo11n ${CMAKE_CURRENT_SOURCE_DIR})
ingot_set_warnings(ingot-yolo11n)
