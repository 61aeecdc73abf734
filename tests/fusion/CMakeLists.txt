xlagpu_add_test(fusion
  SOURCES control_flow_test.c kernels_test.c kit.c limits_test.c programs_test.c random_nests_test.c
          ../runtime/random_programs.c ../runtime/support.c
  LIBRARIES xlagpu_static xlagpu_emulator)
