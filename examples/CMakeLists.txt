# This folder is a project of its own: copy it anywhere, and build it against an installed Ingot.
cmake_minimum_required(VERSION 3.16)
project(IngotExamples LANGUAGES C CXX)
if(NOT TARGET Ingot::runtime)
  find_package(Ingot REQUIRED)
endif()

add_executable(hello-cpp hello.cpp)
target_compile_features(hello-cpp PRIVATE cxx_std_17)
target_link_libraries(hello-cpp PRIVATE Ingot::runtime)

add_executable(hello-c hello.c)
target_link_libraries(hello-c PRIVATE Ingot::runtime)

add_subdirectory(detect)

if(COMMAND ingot_set_warnings)
  foreach(target IN ITEMS hello-cpp hello-c detect)
    ingot_set_warnings(${target})
  endforeach()
endif()
