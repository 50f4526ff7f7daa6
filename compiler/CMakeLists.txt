ingot_add_component(. PUBLIC ingot_frontend_onnx ingot_frontend_kernel ingot_frontend_frames
                             ingot_tools_calibration ingot_tools_tensor_files ingot_tuner
                    EXCLUDE include)

# What users link: the same code behind ingot/compiler.hpp alone.
add_library(ingot_compiler_shared SHARED $<TARGET_OBJECTS:ingot_compiler>)
add_library(Ingot::compiler ALIAS ingot_compiler_shared)
add_dependencies(ingot_compiler_shared ingot-worker)
target_link_libraries(ingot_compiler_shared PRIVATE ingot_compiler)
target_include_directories(ingot_compiler_shared INTERFACE
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(ingot_compiler_shared INTERFACE cxx_std_17)
target_link_options(ingot_compiler_shared PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# The options are C++ structures that grow, so each minor release is another ABI.
set_target_properties(ingot_compiler_shared PROPERTIES
                      OUTPUT_NAME ingot_compiler EXPORT_NAME compiler
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
