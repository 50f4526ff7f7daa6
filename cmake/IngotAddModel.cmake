# ingot_add_model(<name> MODEL <file> [STATIC] [TARGET <target>] [THREADS <count>]
#                 [DATABASE <file>] [IMAGE_INPUT <description>...] [INPUT_SHAPE <name=shape>...]
#                 [DIM <name=sizes>...] [BIND <name=file>...] [OPTIONS <argument>...]
#                 [DEPENDS <file>...] [OUTPUT_DIRECTORY <folder>])
#
# Compiles a model as a step of the build. Linking the library <name> brings the runtime and the
# header <name>_model.h, whose <name>_model is what ingot::runtime::Model's constructor takes: the
# folder of the three files or, with STATIC, the model itself inside the program.
#
# Sets <name>_MODEL_DIRECTORY and <name>_MODEL_FILES, as for install(FILES). Ingot's
# docs/targets.md describes each option.
include_guard(GLOBAL)

# The `ingot` command that runs on this machine, as a file or a target.
function(_ingot_find_command result)
  if(NOT INGOT_EXECUTABLE AND TARGET Ingot::ingot AND NOT CMAKE_CROSSCOMPILING)
    set(${result} Ingot::ingot PARENT_SCOPE)
    return()
  endif()
  # When cross-compiling, the project's prefixes hold programs for the other machine.
  find_program(INGOT_EXECUTABLE ingot NO_CMAKE_PATH NO_CMAKE_FIND_ROOT_PATH
               DOC "The ingot command that compiles models")
  if(NOT INGOT_EXECUTABLE)
    message(FATAL_ERROR "ingot_add_model() needs the ingot command for this machine. Install "
                        "Ingot's compiler, or set INGOT_EXECUTABLE to it.")
  endif()
  set(${result} "${INGOT_EXECUTABLE}" PARENT_SCOPE)
endfunction()

# What `language`'s compiler makes code for. It knows better than CMAKE_SYSTEM_PROCESSOR, which a
# toolchain file need not set.
function(_ingot_find_triple result language)
  set(machine "${CMAKE_${language}_COMPILER_TARGET}")
  if(NOT machine)
    execute_process(COMMAND "${CMAKE_${language}_COMPILER}" -dumpmachine
                    OUTPUT_VARIABLE machine OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  if(NOT machine)
    set(machine "${CMAKE_SYSTEM_PROCESSOR}")
  endif()
  string(REGEX REPLACE "-.*" "" architecture "${machine}")
  if(NOT architecture MATCHES "^(x86_64|aarch64|arm64)$" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
    message(FATAL_ERROR "Ingot compiles for 64-bit x86-64 and AArch64, and this build is for "
                        "'${machine}'.")
  endif()
  # The compiler knows which systems it makes code for, and refuses Android and the like.
  if(machine MATCHES "-")
    set(${result} ${machine} PARENT_SCOPE)
    return()
  endif()
  set(${result} ${architecture}-linux-gnu PARENT_SCOPE)
endfunction()

# Writes <name>_model.h for a model that is loaded from `directory`. An unchanged one keeps its time.
function(_ingot_write_header folder name directory)
  string(REGEX REPLACE "([\\\"])" "\\\\\\1" quoted "${directory}")
  file(WRITE "${folder}/header.in"
       "/* Written by ingot_add_model(). */\n#pragma once\n\n#include <ingot/runtime.h>\n\n"
       "/* The model's folder in the build tree, for ingot_model_load(). */\n"
       "static const char ${name}_model[] = \"${quoted}\";\n")
  configure_file("${folder}/header.in" "${folder}/${name}_model.h" COPYONLY)
endfunction()

function(ingot_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "STATIC" "MODEL;TARGET;THREADS;DATABASE;OUTPUT_DIRECTORY"
                        "IMAGE_INPUT;INPUT_SHAPE;DIM;BIND;OPTIONS;DEPENDS")
  if(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ingot_add_model() does not know: ${ARG_UNPARSED_ARGUMENTS}")
  elseif(NOT ARG_MODEL)
    message(FATAL_ERROR "ingot_add_model(${name}) needs MODEL <file>.")
  elseif(NOT name MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
    message(FATAL_ERROR "'${name}' cannot name a model in C; use letters, digits and _.")
  endif()
  if(CMAKE_CXX_COMPILER_LOADED)
    set(language CXX)
  else()
    set(language C)
  endif()

  if(NOT ARG_TARGET)
    set(ARG_TARGET portable)
  endif()
  if(NOT ARG_TARGET MATCHES "mtriple|^ *{")
    _ingot_find_triple(triple ${language})
    string(APPEND ARG_TARGET " -mtriple=${triple}")
  endif()
  if(NOT ARG_OUTPUT_DIRECTORY)
    set(ARG_OUTPUT_DIRECTORY ${name}_model)
  endif()
  get_filename_component(directory "${ARG_OUTPUT_DIRECTORY}" ABSOLUTE
                         BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  get_filename_component(model "${ARG_MODEL}" ABSOLUTE)

  set(arguments compile "${model}" -o "${directory}" "--target=${ARG_TARGET}")
  set(inputs "${model}" ${ARG_DEPENDS})
  # Where exporters put weights that are too large for the model's own file.
  foreach(weights IN ITEMS "${model}.data" "${model}_data")
    if(EXISTS "${weights}")
      list(APPEND inputs "${weights}")
    endif()
  endforeach()
  if(ARG_DATABASE)
    get_filename_component(database "${ARG_DATABASE}" ABSOLUTE)
    list(APPEND arguments "--database=${database}")
    list(APPEND inputs "${database}")
  endif()
  foreach(binding IN LISTS ARG_BIND)
    if(NOT binding MATCHES "^([^=]+)=(.+)$")
      message(FATAL_ERROR "BIND takes NAME=FILE, not '${binding}'.")
    endif()
    get_filename_component(file "${CMAKE_MATCH_2}" ABSOLUTE)
    list(APPEND arguments "--bind=${CMAKE_MATCH_1}=${file}")
    list(APPEND inputs "${file}")
  endforeach()
  foreach(option IN ITEMS THREADS IMAGE_INPUT INPUT_SHAPE DIM)
    string(TOLOWER ${option} flag)
    string(REPLACE _ - flag ${flag})
    list(TRANSFORM ARG_${option} PREPEND --${flag}=)
    list(APPEND arguments ${ARG_${option}})
  endforeach()

  set(files deploy_lib.so deploy_graph.json deploy_param.params)
  list(TRANSFORM files PREPEND "${directory}/")
  set(linked "")
  if(ARG_STATIC)
    set(linked "${directory}/${name}_model.o" "${directory}/${name}_model.h")
    list(APPEND arguments --static=${name})
  endif()
  _ingot_find_command(ingot)
  add_custom_command(OUTPUT ${linked} ${files}
                     COMMAND ${ingot} ${arguments} ${ARG_OPTIONS}
                     DEPENDS ${ingot} ${inputs}
                     WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
                     COMMENT "Compiling the model ${name}" VERBATIM)

  if(ARG_STATIC)
    add_library(${name} STATIC ${linked})
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
    target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${directory}>")
    target_link_libraries(${name} INTERFACE Ingot::runtime_static)
  else()
    set(headers "${CMAKE_CURRENT_BINARY_DIR}/${name}_model_include")
    _ingot_write_header("${headers}" ${name} "${directory}")
    add_custom_target(${name}_compile ALL DEPENDS ${files})
    add_library(${name} INTERFACE)
    add_dependencies(${name} ${name}_compile)
    target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${headers}>")
    target_link_libraries(${name} INTERFACE Ingot::runtime)
  endif()
  set(${name}_MODEL_DIRECTORY "${directory}" PARENT_SCOPE)
  set(${name}_MODEL_FILES ${files} PARENT_SCOPE)
endfunction()
