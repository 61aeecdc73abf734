add_library(xlagpu_cuda INTERFACE)
