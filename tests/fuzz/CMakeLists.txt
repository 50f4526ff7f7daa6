# scripts/lib/sanitizers.sh turns this on. Other builds only compile the targets, to keep them valid.
option(INGOT_LIBFUZZER "Link the fuzz targets with Clang's libFuzzer" OFF)

function(ingot_add_fuzz_target name)
  if(INGOT_LIBFUZZER)
    add_executable(fuzz_${name} parsers/${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT parsers/${name}.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_compile_options(fuzz_${name} PRIVATE -O0)
  ingot_set_warnings(fuzz_${name})
endfunction()

if(INGOT_LIBFUZZER)
  # Most of the time goes here, and none of it to comparing a file's bytes. What is not
  # named here is left unoptimised, which builds far sooner.
  foreach(library IN ITEMS ingot_support ingot_graph_ir ingot_graph_analysis
                           ingot_graph_interpreter ingot_graph_builder)
    target_compile_options(${library} PRIVATE -O1 -fno-sanitize-coverage=trace-cmp)
  endforeach()
  target_compile_options(ingot_frontend_onnx PRIVATE -O1)
  target_compile_definitions(ingot_frontend_onnx PRIVATE INGOT_TABLE_BITS=17)
endif()

ingot_add_fuzz_target(importer ingot_frontend_onnx ingot_codegen onnx_proto)
target_sources(fuzz_importer PRIVATE parsers/model_mutator.cpp)
ingot_add_fuzz_target(loader ingot_engine ingot_support)
ingot_add_fuzz_target(npy ingot_tools_tensor_files)
ingot_add_fuzz_target(database ingot_tuner)
ingot_add_fuzz_target(target ingot_codegen)
ingot_add_fuzz_target(kernel ingot_frontend_kernel ingot_codegen)
