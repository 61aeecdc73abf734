add_library(xlagpu_ptx INTERFACE)
