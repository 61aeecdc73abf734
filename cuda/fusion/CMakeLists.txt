target_sources(xlagpu_cuda PRIVATE
  declarations.c flow.c fusion.c instructions.c kernel_writer.c launch.c opcodes.c parts.c
  schedule.c sources.c step_writer.c tokens.c translation.c)
