target_sources(xlagpu_cuda PRIVATE
  convergence.c declarations.c fusion.c instructions.c kernel_writer.c launch.c length.c opcodes.c
  parts.c schedule.c sources.c step_writer.c tokens.c translation.c)
