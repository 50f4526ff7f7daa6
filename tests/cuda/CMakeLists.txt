find_path(INGOT_CUDA_INCLUDE nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
          PATH_SUFFIXES include)
if(INGOT_CUDA_INCLUDE)
  # The two stand-ins get a folder of their own, which no search for libraries includes.
  add_library(cuda_standin SHARED emulator/fibers.cpp emulator/host_compiler.cpp
              standin/devices.cpp standin/modules.cpp standin/streams.cpp)
  add_library(nvrtc_standin MODULE standin/nvrtc.cpp)
  set_target_properties(cuda_standin PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  target_compile_definitions(cuda_standin PRIVATE HOST_COMPILER="${CMAKE_CXX_COMPILER}"
                             DEVICE_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/emulator/device.h")
  # A fortified longjmp refuses to change stacks.
  target_compile_options(cuda_standin PRIVATE -U_FORTIFY_SOURCE -fno-semantic-interposition)
  set_source_files_properties(emulator/fibers.cpp PROPERTIES COMPILE_OPTIONS -O2)
  target_link_libraries(cuda_standin PRIVATE ${CMAKE_DL_LIBS})
  foreach(library IN ITEMS cuda_standin nvrtc_standin)
    set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standin)
    target_include_directories(${library} PRIVATE ..)
    target_include_directories(${library} SYSTEM PUBLIC ${INGOT_CUDA_INCLUDE})
    ingot_set_warnings(${library})
    # Ingot calls these without NVIDIA's headers, with plain integers in place of their enums.
    target_compile_options(${library} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  endforeach()

  add_executable(cuda_tests emulated_run.cpp driver_test.cpp ranges_test.cpp template_test.cpp
                 ../graph/pipeline/layers.cpp)
  target_link_libraries(cuda_tests PRIVATE cuda_standin ingot_codegen ingot_codegen_cuda
                        ingot_engine)
  target_compile_definitions(cuda_tests PRIVATE NVRTC_STANDIN="$<TARGET_FILE:nvrtc_standin>")
  add_dependencies(cuda_tests nvrtc_standin)
else()
  add_executable(cuda_tests no_toolkit_test.cpp)
endif()
target_link_libraries(cuda_tests PRIVATE GTest::gtest_main)
target_include_directories(cuda_tests PRIVATE ..)
target_compile_options(cuda_tests PRIVATE -O0)
ingot_set_warnings(cuda_tests)
add_test(NAME cuda COMMAND cuda_tests)
