# The targets of Dependencies.cmake for the wheel and the tarballs, which hold all that they need.
# Everything is linked in, but for XGBoost, which lies in lib/ingot.
set(sources ${INGOT_TOOLCHAIN}/src)
set(debian_libraries /usr/lib/x86_64-linux-gnu)

add_library(fmt STATIC ${sources}/fmtlib/src/format.cc)
target_include_directories(fmt SYSTEM PUBLIC ${sources}/fmtlib/include)
add_library(fmt::fmt ALIAS fmt)

foreach(part IN ITEMS BUILD_TESTS BUILD_PROTOC_BINARIES INSTALL WITH_ZLIB)
  set(protobuf_${part} OFF CACHE BOOL "")
endforeach()
add_subdirectory(${sources}/protobuf protobuf EXCLUDE_FROM_ALL SYSTEM)
add_library(onnx_proto STATIC ${sources}/onnx/onnx.pb.cc)
target_include_directories(onnx_proto SYSTEM PUBLIC ${sources})
target_link_libraries(onnx_proto PUBLIC libprotobuf)

add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
add_library(Boost::program_options INTERFACE IMPORTED)
target_link_libraries(Boost::program_options INTERFACE
                      ${debian_libraries}/libboost_program_options.a)
set(INGOT_MINIZIP ${debian_libraries}/libminizip.a ${INGOT_TOOLCHAIN}/lib/libz.a)
set(INGOT_XXHASH ${debian_libraries}/libxxhash.a)
set(INGOT_XGBOOST ${INGOT_TOOLCHAIN}/xgboost/libingot_xgboost.so)
set(STB_INCLUDE_DIR /usr/include/stb CACHE PATH "")

# LLD starts every target that LLVM was built with. Empty functions stand in for those of the
# targets that Ingot has no use for, which keeps their code out.
file(STRINGS ${INGOT_TOOLCHAIN}/include/llvm/Config/Targets.def unused REGEX "^LLVM_TARGET\\(")
list(TRANSFORM unused REPLACE "LLVM_TARGET\\((.*)\\)" "\\1")
list(REMOVE_ITEM unused X86 AArch64)
set(stand_ins "")
foreach(part IN ITEMS Target TargetInfo TargetMC AsmPrinter AsmParser)
  list(TRANSFORM unused REPLACE ".+" "void LLVMInitialize\\0${part}(void) {}\n"
       OUTPUT_VARIABLE functions)
  string(APPEND stand_ins ${functions})
endforeach()
file(CONFIGURE OUTPUT unused_targets.c CONTENT "${stand_ins}")
add_library(ingot_unused_targets STATIC ${CMAKE_CURRENT_BINARY_DIR}/unused_targets.c)

file(GLOB llvm_archives ${INGOT_TOOLCHAIN}/lib/libLLVM*.a)
add_library(ingot_llvm INTERFACE)
target_include_directories(ingot_llvm SYSTEM INTERFACE ${INGOT_TOOLCHAIN}/include)
target_link_libraries(ingot_llvm INTERFACE ingot_unused_targets ${llvm_archives}
                      ${INGOT_TOOLCHAIN}/lib/libz.a ${INGOT_TOOLCHAIN}/lib/libzstd.a)
add_library(ingot_lld INTERFACE)
target_link_libraries(ingot_lld INTERFACE ${INGOT_TOOLCHAIN}/lib/liblldELF.a
                      ${INGOT_TOOLCHAIN}/lib/liblldCommon.a ingot_llvm)

include(GNUInstallDirs)
install(DIRECTORY ${INGOT_TOOLCHAIN}/xgboost/ DESTINATION ${CMAKE_INSTALL_LIBDIR}/ingot
        COMPONENT compiler)

# Debian keeps the text of each licence, for the same code as conda-forge and PyPI build.
function(ingot_install_licences component)
  set(folder ${CMAKE_INSTALL_DATADIR}/doc/ingot-bundled)
  foreach(package IN LISTS ARGN)
    file(REAL_PATH /usr/share/doc/${package}/copyright text)
    install(FILES ${text} RENAME ${package}.txt DESTINATION ${folder} COMPONENT ${component})
  endforeach()
endfunction()
ingot_install_licences(runtime libstdc++6 libdlpack-dev libstb-dev)
ingot_install_licences(compiler llvm-19-dev liblld-19-dev libprotobuf-dev libonnx-dev
                       libxgboost-dev libgomp1 libboost-program-options1.74-dev libeigen3-dev
                       nlohmann-json3-dev libfmt-dev libxxhash-dev libminizip-dev libzstd-dev
                       zlib1g-dev)
# Those texts refer to these.
install(FILES /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/GPL-3
              /usr/share/common-licenses/MPL-2.0
        DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/ingot-bundled COMPONENT runtime)
