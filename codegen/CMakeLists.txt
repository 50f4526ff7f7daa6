find_package(nlohmann_json REQUIRED)
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
# On Debian the package names a link that only llvm-19-dev installs. Through it, the .deb would
# miss its dependency on the library.
get_target_property(llvm_link LLVM LOCATION)
get_target_property(llvm_configuration LLVM IMPORTED_CONFIGURATIONS)
file(REAL_PATH ${llvm_link} llvm_library)
set_target_properties(LLVM PROPERTIES IMPORTED_LOCATION_${llvm_configuration} ${llvm_library})
find_library(INGOT_LLD_ELF lldELF REQUIRED HINTS ${LLVM_LIBRARY_DIRS})
find_library(INGOT_LLD_COMMON lldCommon REQUIRED HINTS ${LLVM_LIBRARY_DIRS})
find_package(ZLIB REQUIRED)
find_library(INGOT_ZSTD zstd REQUIRED)

add_library(ingot_llvm INTERFACE)
target_link_libraries(ingot_llvm INTERFACE LLVM)
target_include_directories(ingot_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})

ingot_add_component(target PUBLIC ingot_support PRIVATE ingot_llvm nlohmann_json::nlohmann_json)
ingot_add_component(object PUBLIC ingot_codegen_target
                    PRIVATE ingot_runtime_headers ${INGOT_LLD_ELF} ${INGOT_LLD_COMMON} ingot_llvm
                            ZLIB::ZLIB ${INGOT_ZSTD})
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
