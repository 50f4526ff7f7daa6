file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(ingot ${sources})
target_link_libraries(ingot PRIVATE ingot_tools ingot_photos Boost::program_options
                      nlohmann_json::nlohmann_json)
add_dependencies(ingot ingot-worker)
ingot_expose(ingot ${CMAKE_CURRENT_SOURCE_DIR})
ingot_set_warnings(ingot)
