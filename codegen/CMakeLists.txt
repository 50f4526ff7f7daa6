ingot_add_component(target PUBLIC ingot_support PRIVATE ingot_llvm nlohmann_json::nlohmann_json)
ingot_add_component(object PUBLIC ingot_codegen_target PRIVATE ingot_runtime_headers ingot_lld)
ingot_add_component(loop PUBLIC ingot_graph PRIVATE ingot_runtime_headers)
ingot_add_component(schedule PUBLIC ingot_codegen_loop ingot_codegen_object)
ingot_add_component(cpu PUBLIC ingot_codegen_schedule PRIVATE ingot_runtime_headers ingot_llvm)
ingot_add_component(cuda PUBLIC ingot_codegen_schedule
                    PRIVATE ingot_runtime_headers ${CMAKE_DL_LIBS})
ingot_add_component(artifact PUBLIC ingot_codegen_loop ingot_codegen_object
                    PRIVATE ingot_runtime_headers nlohmann_json::nlohmann_json)
# What is above this sees no back end.
ingot_add_component(. PUBLIC ingot_codegen_schedule ingot_codegen_artifact
                    PRIVATE ingot_codegen_cpu ingot_codegen_cuda)
