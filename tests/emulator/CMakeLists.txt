xlagpu_add_test(emulator
  SOURCES support.c capture_test.c device_test.c graph_test.c kernel_test.c memory_test.c
          stream_test.c
  LIBRARIES xlagpu_emulator Threads::Threads)
