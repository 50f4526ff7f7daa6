find_package(fmt REQUIRED GLOBAL)
find_library(INGOT_XXHASH xxhash REQUIRED)
ingot_add_component(. PUBLIC fmt::fmt Threads::Threads PRIVATE ${INGOT_XXHASH})
