# This folder is a project of its own, for machines that cannot build the compiler: it needs a C++
# compiler and the runtime's folder.
cmake_minimum_required(VERSION 3.16)
project(IngotWorker LANGUAGES CXX)
if(NOT TARGET ingot_engine)
  add_subdirectory(../../runtime runtime EXCLUDE_FROM_ALL)
endif()

set(include_root ${CMAKE_CURRENT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${include_root}/tuner)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/tuner/worker SYMBOLIC)

# What the tuner and the worker share.
add_library(ingot_worker_protocol STATIC protocol.cpp machine.cpp)
target_link_libraries(ingot_worker_protocol PUBLIC ingot_engine)
target_include_directories(ingot_worker_protocol PUBLIC $<BUILD_INTERFACE:${include_root}>)
target_compile_features(ingot_worker_protocol PUBLIC cxx_std_20)

add_executable(ingot-worker main.cpp sandbox.cpp kernel_job.cpp gpu_job.cpp model_job.cpp
               buffers.cpp)
target_link_libraries(ingot-worker PRIVATE ingot_worker_protocol)
set_source_files_properties(buffers.cpp PROPERTIES COMPILE_OPTIONS -O2)
if(COMMAND ingot_set_warnings)
  ingot_set_warnings(ingot_worker_protocol)
  ingot_set_warnings(ingot-worker)
endif()
