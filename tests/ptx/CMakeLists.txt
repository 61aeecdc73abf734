xlagpu_add_test(ptx
  SOURCES harness.c matrix_test.c parser_test.c threads_test.c values_test.c warpgroup_test.c
  LIBRARIES xlagpu_ptx m)
