# This folder is a project of its own: it needs a C++ compiler and nothing else of Ingot.
cmake_minimum_required(VERSION 3.16)
project(IngotRuntime VERSION 0.1.0 LANGUAGES CXX)
find_package(Threads REQUIRED)

string(COMPARE EQUAL ${CMAKE_SOURCE_DIR} ${PROJECT_SOURCE_DIR} is_top_level)
option(INGOT_INSTALL "Add Ingot's files to what `cmake --install` installs" ${is_top_level})

# Programs that use the runtime, and code that makes kernels, see only these headers.
add_library(ingot_runtime_headers INTERFACE)
target_include_directories(ingot_runtime_headers INTERFACE
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_target_properties(ingot_runtime_headers PROPERTIES EXPORT_NAME runtime_headers)

# A root that holds only a link to this folder, for includes of the form "runtime/file.h".
set(internal_root ${CMAKE_CURRENT_BINARY_DIR}/internal)
file(MAKE_DIRECTORY ${internal_root})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${internal_root}/runtime SYMBOLIC)

file(GLOB sources CONFIGURE_DEPENDS api/*.cpp cpu/*.cpp cuda/*.cpp device/*.cpp execution/*.cpp
     loading/*.cpp platform/*.cpp)
add_library(ingot_runtime_objects OBJECT ${sources})
target_link_libraries(ingot_runtime_objects PRIVATE ingot_runtime_headers)
target_include_directories(ingot_runtime_objects PRIVATE ${internal_root})
target_compile_features(ingot_runtime_objects PRIVATE cxx_std_20)
target_compile_definitions(ingot_runtime_objects PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
# Checksums are on the path of every load, whatever the build type.
target_compile_options(ingot_runtime_objects PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
set_target_properties(ingot_runtime_objects PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
if(COMMAND ingot_set_warnings)
  ingot_set_warnings(ingot_runtime_objects)
endif()

add_library(ingot_runtime SHARED $<TARGET_OBJECTS:ingot_runtime_objects>)
target_link_options(ingot_runtime PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
set_target_properties(ingot_runtime PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

add_library(ingot_runtime_static STATIC $<TARGET_OBJECTS:ingot_runtime_objects>)
set_target_properties(ingot_runtime_static PROPERTIES OUTPUT_NAME ingot_runtime)

foreach(library IN ITEMS runtime runtime_static)
  target_link_libraries(ingot_${library} PUBLIC ingot_runtime_headers
                        PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  add_library(Ingot::${library} ALIAS ingot_${library})
  set_target_properties(ingot_${library} PROPERTIES EXPORT_NAME ${library})
endforeach()

# The classes behind the C API, for Ingot's own tools and tests.
add_library(ingot_engine INTERFACE)
target_link_libraries(ingot_engine INTERFACE ingot_runtime_static)
target_include_directories(ingot_engine INTERFACE $<BUILD_INTERFACE:${internal_root}>)

# ingot_add_model() and its helpers. A copy of this folder alone does without them.
file(GLOB add_model_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/../cmake/IngotAddModel*)
include(${CMAKE_CURRENT_SOURCE_DIR}/../cmake/IngotAddModel.cmake OPTIONAL)

if(INGOT_INSTALL)
  include(cmake/Install.cmake)
endif()
