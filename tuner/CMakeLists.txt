ingot_add_component(. PUBLIC ingot_codegen ingot_worker_protocol
                    PRIVATE nlohmann_json::nlohmann_json ${INGOT_XGBOOST} EXCLUDE worker)
