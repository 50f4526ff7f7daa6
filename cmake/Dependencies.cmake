# The libraries that the compiler uses, from the system. BundledDependencies.cmake defines the same
# targets.
find_package(Boost REQUIRED CONFIG COMPONENTS program_options)
find_package(fmt REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED CONFIG)
# Debian 13's has a namespace.
if(TARGET ONNX::onnx_proto)
  add_library(onnx_proto ALIAS ONNX::onnx_proto)
endif()
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_library(INGOT_MINIZIP minizip REQUIRED)
find_library(INGOT_XGBOOST xgboost REQUIRED)
find_library(INGOT_XXHASH xxhash REQUIRED)
find_library(INGOT_ZSTD zstd REQUIRED)

find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
# On Debian the package names a link that only llvm-19-dev installs. Through it, the .deb would
# miss its dependency on the library.
get_target_property(llvm_link LLVM LOCATION)
get_target_property(llvm_configuration LLVM IMPORTED_CONFIGURATIONS)
file(REAL_PATH ${llvm_link} llvm_library)
set_target_properties(LLVM PROPERTIES IMPORTED_LOCATION_${llvm_configuration} ${llvm_library})
add_library(ingot_llvm INTERFACE)
target_link_libraries(ingot_llvm INTERFACE LLVM)
target_include_directories(ingot_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})

find_library(INGOT_LLD_ELF lldELF REQUIRED HINTS ${LLVM_LIBRARY_DIRS})
find_library(INGOT_LLD_COMMON lldCommon REQUIRED HINTS ${LLVM_LIBRARY_DIRS})
add_library(ingot_lld INTERFACE)
target_link_libraries(ingot_lld INTERFACE ${INGOT_LLD_ELF} ${INGOT_LLD_COMMON} ingot_llvm
                      ZLIB::ZLIB ${INGOT_ZSTD})
