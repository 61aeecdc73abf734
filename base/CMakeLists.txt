add_library(xlagpu_base OBJECT arena.c bit_packing.c error.c type.c version.c)
target_link_libraries(xlagpu_base PUBLIC xlagpu_internal)
target_compile_definitions(xlagpu_base PRIVATE XLAGPU_VERSION="${PROJECT_VERSION}")

# What the library and the commands each compile in.
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
add_library(xlagpu_shared_code OBJECT transpose.c zip.c)
target_link_libraries(xlagpu_shared_code PUBLIC xlagpu_internal PkgConfig::ZLIB)
