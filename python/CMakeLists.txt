# The Python package calls C functions through ctypes, so it needs no Python to build and one wheel
# serves every version. The runtime has such functions of its own; these add the rest.
function(ingot_add_bridge name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_link_options(${name} PRIVATE
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden
                        INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
  ingot_set_warnings(${name})
  if(SKBUILD)
    install(TARGETS ${name} DESTINATION lib)
  endif()
endfunction()

ingot_add_bridge(ingot_python bridge.cpp
                 Ingot::compiler ingot_runtime_headers nlohmann_json::nlohmann_json)
# Apart from that, so that detecting does not load LLVM.
ingot_add_bridge(ingot_python_vision vision_bridge.cpp Ingot::vision)
