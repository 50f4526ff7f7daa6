# find_package(Ingot [COMPONENTS runtime vision compiler])
#
#   Ingot::runtime, Ingot::runtime_static   load and run compiled models
#   Ingot::vision, Ingot::photos            frames to detections; reading and labelling photos
#   Ingot::compiler, Ingot::ingot           the compiler as a library and as a command, if installed
#   ingot_add_model()                       compiles a model as a step of the build
include(CMakeFindDependencyMacro)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/IngotRuntimeTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/IngotVisionTargets.cmake OPTIONAL)
include(${CMAKE_CURRENT_LIST_DIR}/IngotCompilerTargets.cmake OPTIONAL)
include(${CMAKE_CURRENT_LIST_DIR}/IngotAddModel.cmake OPTIONAL)

# CMake adds the C++ library by itself only to a project that has enabled C++.
if(NOT CMAKE_CXX_COMPILER_LOADED)
  set_property(TARGET Ingot::runtime_static APPEND PROPERTY INTERFACE_LINK_LIBRARIES stdc++ m)
endif()

foreach(_ingot_component IN LISTS Ingot_FIND_COMPONENTS)
  if(TARGET Ingot::${_ingot_component})
    set(Ingot_${_ingot_component}_FOUND TRUE)
  elseif(Ingot_FIND_REQUIRED_${_ingot_component})
    set(Ingot_FOUND FALSE)
    string(CONCAT Ingot_NOT_FOUND_MESSAGE
           "This installation has no component '${_ingot_component}'. The components are runtime, "
           "vision and compiler, and the compiler comes in the package ingot-compiler.")
  endif()
endforeach()
unset(_ingot_component)
