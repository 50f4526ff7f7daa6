# This folder too can be copied and built alone.
cmake_minimum_required(VERSION 3.16)
project(Detect LANGUAGES CXX)
if(NOT TARGET Ingot::runtime)
  find_package(Ingot REQUIRED)
endif()

# The library under its earlier names.
add_library(yolo INTERFACE)
target_include_directories(yolo INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(yolo INTERFACE Ingot::vision)

add_executable(detect main.cpp)
target_link_libraries(detect PRIVATE Ingot::photos Ingot::vision)
