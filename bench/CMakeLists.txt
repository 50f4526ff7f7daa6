add_executable(ingot-footprint footprint.cpp)
target_link_libraries(ingot-footprint PRIVATE ingot_runtime)
ingot_set_warnings(ingot-footprint)

add_executable(ingot-peak peak.cpp)
target_link_libraries(ingot-peak PRIVATE ingot_tools)
ingot_set_warnings(ingot-peak)

add_executable(ingot-replay-search replay_search.cpp)
target_link_libraries(ingot-replay-search PRIVATE ingot_tuner)
ingot_set_warnings(ingot-replay-search)
