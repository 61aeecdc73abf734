add_library(xlagpu_base OBJECT arena.c bit_packing.c error.c type.c version.c)
target_link_libraries(xlagpu_base PUBLIC xlagpu_internal)
target_compile_definitions(xlagpu_base PRIVATE XLAGPU_VERSION="${PROJECT_VERSION}")
