target_sources(xlagpu_cuda PRIVATE fusion.c)
