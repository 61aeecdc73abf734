# The C parts of bench/run: one program for each runtime, and a driver that does nothing.
add_library(bench_harness OBJECT harness/main.c harness/workload.c)
target_link_libraries(bench_harness PUBLIC xlagpu_internal ${CMAKE_DL_LIBS})

add_executable(bench-xlagpu harness/runtime_xlagpu.c)
target_link_libraries(bench-xlagpu PRIVATE bench_harness xlagpu)
add_executable(bench-xla harness/runtime_xla.c)
target_link_libraries(bench-xla PRIVATE bench_harness)

# These take NVIDIA's names, so they stay out of lib/, where every program would find them.
function(add_null_library target file)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE xlagpu_internal ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${file} SUFFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/null-driver)
  add_dependencies(bench-xla ${target})
  install(TARGETS ${target} DESTINATION lib/null-driver COMPONENT device-suite EXCLUDE_FROM_ALL)
endfunction()

function(add_null_companion file runtime_version)
  add_null_library(null_${file} ${file} null_driver/companions.c)
  target_compile_definitions(null_${file} PRIVATE RUNTIME_VERSION=${runtime_version})
  target_link_libraries(null_${file} PRIVATE null_driver)
endfunction()

add_null_library(null_driver libcuda.so.1
  null_driver/defaults.c null_driver/device.c null_driver/memory.c null_driver/work.c)
add_null_companion(libcudart.so.12 12090)
add_null_companion(libcudart.so.13 13000)
add_null_companion(libnvidia-ml.so.1 0)

install(TARGETS bench-xlagpu bench-xla DESTINATION bin COMPONENT device-suite EXCLUDE_FROM_ALL)
add_custom_target(bench DEPENDS bench-xlagpu bench-xla xlagpu-run xlagpu-inspect)
