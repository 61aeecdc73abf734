add_library(xlagpu_runtime INTERFACE)
