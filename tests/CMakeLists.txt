pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
find_program(PTXAS ptxas)
find_path(CUDA_INCLUDE_DIR cuda.h PATHS /usr/local/cuda/include)

# xlagpu_add_test(NAME SOURCES file... LIBRARIES target...) makes the Criterion program test-NAME.
# It runs in tests/, so it finds its data in fixtures/.
function(xlagpu_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 TEST "" "" "SOURCES;LIBRARIES")
  add_executable(test-${name} ${TEST_SOURCES})
  target_link_libraries(test-${name} PRIVATE xlagpu_internal PkgConfig::CRITERION ${TEST_LIBRARIES})
  if(PTXAS)
    target_compile_definitions(test-${name} PRIVATE PTXAS="${PTXAS}")
  endif()
  add_test(NAME ${name} COMMAND test-${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
endfunction()

add_subdirectory(driver_api)
add_subdirectory(emulator)
add_subdirectory(fusion)
add_subdirectory(loader)
add_subdirectory(ptx)
add_subdirectory(runtime)
