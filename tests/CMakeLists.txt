find_package(GTest REQUIRED)

# Makes one GoogleTest program of the sources below tests/<folder>, linked with the other arguments.
function(ingot_add_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE GTest::gtest_main ${ARGN})
  target_include_directories(${folder}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  # Test code spends its time in the libraries, and builds three times as fast unoptimised.
  target_compile_options(${folder}_tests PRIVATE -O0)
  ingot_set_warnings(${folder}_tests)
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()

ingot_add_tests(runtime ingot_engine ingot_codegen)
foreach(variant IN ITEMS 0 1)
  add_library(runtime_test_kernels_${variant} MODULE runtime/kernels.c)
  target_link_libraries(runtime_test_kernels_${variant} PRIVATE ingot_runtime_headers)
  target_compile_definitions(runtime_test_kernels_${variant} PRIVATE VARIANT=${variant})
  target_compile_definitions(runtime_tests PRIVATE
                             KERNELS_${variant}="$<TARGET_FILE:runtime_test_kernels_${variant}>")
  add_dependencies(runtime_tests runtime_test_kernels_${variant})
endforeach()
ingot_add_tests(graph ingot_graph)
add_subdirectory(frontend)
ingot_add_tests(codegen ingot_codegen ingot_engine)
target_sources(codegen_tests PRIVATE graph/pipeline/layers.cpp)

ingot_add_tests(tuner ingot_tuner)
add_library(planted_kernels MODULE tuner/planted_kernels.c)
target_link_libraries(planted_kernels PRIVATE ingot_runtime_headers)
target_compile_definitions(tuner_tests PRIVATE PLANTED_KERNELS="$<TARGET_FILE:planted_kernels>")
add_dependencies(tuner_tests planted_kernels ingot-worker)
add_subdirectory(cuda)
