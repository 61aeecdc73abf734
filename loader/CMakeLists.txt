add_library(xlagpu_loader INTERFACE)
