find_package(Boost REQUIRED CONFIG COMPONENTS program_options)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(ingot ${sources})
target_link_libraries(ingot PRIVATE ingot_tools Boost::program_options)
add_dependencies(ingot ingot-worker)
ingot_expose(ingot ${CMAKE_CURRENT_SOURCE_DIR})
ingot_set_warnings(ingot)
