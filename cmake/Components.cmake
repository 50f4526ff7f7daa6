find_program(INGOT_CCACHE ccache)
if(INGOT_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # A base directory lets two checkouts share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${INGOT_CCACHE})
endif()

function(ingot_set_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<BOOL:${INGOT_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

# Lets `target` and its dependents include the current folder as "<folder>/file.h". Each folder
# gets an include root that holds only a link to it, so including from a folder that the target
# does not depend on fails to compile.
function(ingot_expose_folder target)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  set(root ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# Makes the static library ingot_<name> of every source below the current folder.
function(ingot_add_component name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "PUBLIC;PRIVATE;EXCLUDE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  foreach(pattern IN LISTS ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${pattern})
  endforeach()
  add_library(ingot_${name} STATIC ${sources})
  target_link_libraries(ingot_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  ingot_expose_folder(ingot_${name})
  ingot_set_warnings(ingot_${name})
endfunction()
