# The Python package calls C functions through ctypes, so it needs no Python to build and one wheel
# serves every version. The runtime has such functions of its own; this adds the compiler's.

add_library(ingot_python MODULE bridge.cpp)
target_link_libraries(ingot_python PRIVATE Ingot::compiler ingot_runtime_headers
                      nlohmann_json::nlohmann_json)
set_target_properties(ingot_python PROPERTIES CXX_VISIBILITY_PRESET hidden
                      INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
ingot_set_warnings(ingot_python)

# Apart from that, so that detecting does not load LLVM.
add_library(ingot_python_vision MODULE vision_bridge.cpp)
target_link_libraries(ingot_python_vision PRIVATE Ingot::vision)
target_link_options(ingot_python_vision PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(ingot_python_vision PROPERTIES CXX_VISIBILITY_PRESET hidden
                      INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
ingot_set_warnings(ingot_python_vision)

if(SKBUILD)
  install(TARGETS ingot_python ingot_python_vision DESTINATION lib)
endif()
