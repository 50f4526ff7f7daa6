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

ingot_add_component(. PUBLIC ingot_graph
                    PRIVATE ingot_runtime_headers ${CMAKE_DL_LIBS} nlohmann_json::nlohmann_json
                            ${INGOT_LLD_ELF} ${INGOT_LLD_COMMON} LLVM ZLIB::ZLIB ${INGOT_ZSTD})
target_include_directories(ingot_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
