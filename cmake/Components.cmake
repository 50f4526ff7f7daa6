find_program(INGOT_CCACHE ccache)
if(INGOT_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # A base directory lets two checkouts share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${INGOT_CCACHE})
endif()

function(ingot_set_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<BOOL:${INGOT_WARNINGS_AS_ERRORS}>:-Werror>)
  # It takes any reference that a function returns for one to its argument.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
  endif()
endfunction()

# Lets `target` and its dependents include `entries`, files or folders, by their paths in the
# checkout. Each target gets an include root that holds only links to its own entries, so including
# from a component that it does not depend on fails to compile.
function(ingot_expose target)
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  # Links from an earlier configuration would let more through.
  file(REMOVE_RECURSE ${root})
  foreach(entry IN LISTS ARGN)
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${entry})
    get_filename_component(parent ${root}/${path} DIRECTORY)
    file(MAKE_DIRECTORY ${parent})
    file(CREATE_LINK ${entry} ${root}/${path} SYMBOLIC)
  endforeach()
  set_property(TARGET ${target} APPEND PROPERTY INCLUDE_DIRECTORIES ${root})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${root}>)
endfunction()

# Makes a static library of `folder`, which is relative to the current one, and names it after its
# path: ingot_graph_ir for graph/ir. It leaves out the subfolders that are components already, and
# those in EXCLUDE. PUBLIC and PRIVATE say what it may include.
function(ingot_add_component folder)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "PUBLIC;PRIVATE;EXCLUDE")
  get_filename_component(folder ${folder} ABSOLUTE)
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${folder})
  string(REPLACE / _ target ingot/${path})

  file(GLOB entries CONFIGURE_DEPENDS ${folder}/*)
  list(TRANSFORM ARG_EXCLUDE PREPEND ${folder}/)
  get_property(components GLOBAL PROPERTY INGOT_COMPONENT_FOLDERS)
  list(REMOVE_ITEM entries ${folder}/CMakeLists.txt ${components} ${ARG_EXCLUDE})
  set_property(GLOBAL APPEND PROPERTY INGOT_COMPONENT_FOLDERS ${folder})

  set(sources ${entries})
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(FILTER entries EXCLUDE REGEX "\\.cpp$")
  foreach(entry IN LISTS entries)
    if(IS_DIRECTORY ${entry})
      file(GLOB_RECURSE inner CONFIGURE_DEPENDS ${entry}/*.cpp)
      list(APPEND sources ${inner})
    endif()
  endforeach()
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  ingot_expose(${target} ${entries})
  ingot_set_warnings(${target})
endfunction()
