cmake_minimum_required(VERSION 3.25)
# LLVM's CMake package probes with the C compiler, so C is enabled too.
project(Ingot VERSION 0.1.0 LANGUAGES C CXX)

option(INGOT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(INGOT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Components.cmake)
find_package(Threads REQUIRED)

add_subdirectory(runtime)
add_subdirectory(support)
add_subdirectory(graph)
add_subdirectory(frontend)
add_subdirectory(codegen)
add_subdirectory(tuner)
add_subdirectory(compiler)
add_subdirectory(cli)
add_subdirectory(models)
add_subdirectory(bench)

if(INGOT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
