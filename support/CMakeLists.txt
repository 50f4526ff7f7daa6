ingot_add_component(. PUBLIC fmt::fmt Threads::Threads PRIVATE ${INGOT_XXHASH})
