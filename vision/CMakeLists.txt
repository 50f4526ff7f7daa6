# This folder is a project of its own: it needs a C++ compiler and the runtime's folder.
cmake_minimum_required(VERSION 3.16)
project(IngotVision LANGUAGES CXX)
if(NOT TARGET Ingot::runtime)
  add_subdirectory(../runtime runtime)
endif()

function(ingot_add_vision_library name)
  add_library(ingot_${name} STATIC ${ARGN})
  add_library(Ingot::${name} ALIAS ingot_${name})
  target_include_directories(ingot_${name} PUBLIC
                             $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(ingot_${name} PUBLIC ingot_runtime_headers)
  target_compile_features(ingot_${name} PUBLIC cxx_std_17)
  # Its loops are on the path of every frame, and are written for the vectoriser.
  target_compile_options(ingot_${name} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
  set_target_properties(ingot_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  if(COMMAND ingot_set_warnings)
    ingot_set_warnings(ingot_${name})
  endif()
endfunction()

# Ingot::vision is this code with the shared runtime.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ingot_add_vision_library(vision_code ${sources})
add_library(ingot_vision INTERFACE)
add_library(Ingot::vision ALIAS ingot_vision)
target_link_libraries(ingot_vision INTERFACE ingot_vision_code ingot_runtime)
set_target_properties(ingot_vision PROPERTIES EXPORT_NAME vision)
set(targets ingot_vision_code ingot_vision)

# A product that has only a camera does without photos, and so without stb.
if(INGOT_BUILD_COMPILER)
  find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)
  file(GLOB sources CONFIGURE_DEPENDS photos/*.cpp)
  ingot_add_vision_library(photos ${sources})
  target_link_libraries(ingot_photos PUBLIC ingot_vision_code)
  target_include_directories(ingot_photos SYSTEM PRIVATE ${STB_INCLUDE_DIR})
  set_source_files_properties(photos/photo.cpp PROPERTIES COMPILE_OPTIONS -w)
  list(APPEND targets ingot_photos)
endif()

if(INGOT_INSTALL)
  include(GNUInstallDirs)
  install(TARGETS ${targets} EXPORT IngotVisionTargets ARCHIVE COMPONENT development)
  install(DIRECTORY include/ingot TYPE INCLUDE COMPONENT development)
  install(EXPORT IngotVisionTargets NAMESPACE Ingot::
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Ingot COMPONENT development)
endif()
