find_package(nlohmann_json REQUIRED)
ingot_add_component(codegen PUBLIC ingot_graph PRIVATE ingot_runtime_headers
                    nlohmann_json::nlohmann_json)
