/* A fused kernel's frame: its parameters, phases, loops and conditionals. */
#include <inttypes.h>
#include <sys/param.h>

#include "cuda/fusion/writer.h"

/* A block of this size leaves each thread 128 registers. */
enum { ROOMY_BLOCK = 512 };

static void write_schedule(xlagpu_writer *writer, const xlagpu_schedule *schedule, bool is_last);

/* One thread needs no barrier, and the compiler then carries values from step to step. It must not
 * do so with floats: it could work out an approximate instruction otherwise than the hardware. */
uint32_t xlagpu_fused_thread_count(const xlagpu_totals *totals) {
  enum { FEW_STEPS = 4 };
  if (totals->widest_block <= 1 && totals->widest_phase <= FEW_STEPS * XLAGPU_WARP &&
      !totals->uses_floats) {
    return 1;
  }
  return xlagpu_whole_warps(MAX(MIN(totals->widest_phase, ROOMY_BLOCK), totals->widest_block));
}

/* Either kind also orders the memory accesses of the threads that meet at it. */
static void write_barrier(const xlagpu_writer *writer) {
  if (writer->threads == 1) return;
  fputs(writer->threads == XLAGPU_WARP ? "bar.warp.sync 0xffffffff;\n" : "bar.sync 0;\n",
        writer->out);
}

static bool may_start_by_writing(const xlagpu_schedule *schedule, xlagpu_slice slice) {
  if (!schedule->phase_count || schedule->phases->first->child_count) return true;
  for (const xlagpu_part *part = schedule->phases->first; part; part = part->next) {
    for (uint32_t i = 0; i < xlagpu_step_access_count(part->step); i++) {
      xlagpu_access access = xlagpu_step_access(part->step, i);
      if (access.writes && access.slot == slice.allocation &&
          access.begin < slice.offset + slice.size && slice.offset < access.end) {
        return true;
      }
    }
  }
  return false;
}

static void write_decision(const xlagpu_writer *writer, xlagpu_slice slice) {
  fprintf(writer->out, "add.u64 %%from,%%slot%u,%" PRIu64 ";\nld.global.u%d %%decision,[%%from];\n",
          slice.allocation, slice.offset, slice.size == 1 ? 8 : 32);
}

/* Every thread reads a decision for itself, and none may overwrite it until all have. */
static void write_chosen(xlagpu_writer *writer, const xlagpu_schedule *schedule,
                         xlagpu_slice decision) {
  if (may_start_by_writing(schedule, decision)) write_barrier(writer);
  write_schedule(writer, schedule, false);
}

static void write_loop(xlagpu_writer *writer, const xlagpu_part *part, bool is_last) {
  FILE *out = writer->out;
  const xlagpu_thunk *step = part->step;
  uint32_t depth = writer->loop_depth++;
  fprintf(out, "{\n.reg .b64 %%trips%1$u;\nmov.u64 %%trips%1$u,0;\nloop%1$u:\n", depth);
  fputs(".pragma \"nounroll\";\n", out);
  if (step->loop.counted) {
    fprintf(out, "setp.eq.u64 %%yes,%%trips%1$u,%2$" PRIu64 "U;\n@%%yes bra.uni end%1$u;\n", depth,
            step->loop.trip_count);
    write_schedule(writer, &part->children[1].schedule, false);
  } else {
    write_schedule(writer, &part->children[0].schedule, false);
    write_decision(writer, step->loop.predicate);
    fprintf(out, "setp.eq.u32 %%yes,%%decision,0;\n@%%yes bra.uni end%u;\n", depth);
    write_chosen(writer, &part->children[1].schedule, step->loop.predicate);
  }
  fprintf(out, "add.u64 %%trips%1$u,%%trips%1$u,1;\nbra.uni loop%1$u;\nend%1$u:\n", depth);
  if (!step->loop.counted && !is_last) write_barrier(writer);
  fputs("}\n", out);
  writer->loop_depth--;
}

/* The last branch is for every other index. */
static void write_conditional(xlagpu_writer *writer, const xlagpu_part *part) {
  FILE *out = writer->out;
  xlagpu_slice index = part->step->conditional.index;
  uint32_t last = part->child_count - 1, number = writer->conditional_count++;
  write_decision(writer, index);
  for (uint32_t i = 0; i < last; i++) {
    fprintf(out, "setp.%s.u32 %%yes,%%decision,%u;\n@%%yes bra.uni branch%u_%u;\n",
            index.size == 1 ? "ne" : "eq", i, number, i);
  }
  fprintf(out, "bra.uni branch%u_%u;\n", number, last);
  for (uint32_t i = 0; i <= last; i++) {
    fprintf(out, "branch%u_%u:\n", number, i);
    write_chosen(writer, &part->children[i].schedule, index);
    fprintf(out, "bra.uni join%u;\n", number);
  }
  fprintf(out, "join%u:\n", number);
}

/* All that it does is over, for every thread, when it ends; unless the kernel ends there too. */
static void write_schedule(xlagpu_writer *writer, const xlagpu_schedule *schedule, bool is_last) {
  for (uint32_t i = 0; i < schedule->phase_count; i++) {
    const xlagpu_part *part = schedule->phases[i].first;
    bool ends_kernel = is_last && i == schedule->phase_count - 1;
    if (part->step->kind == XLAGPU_THUNK_WHILE) {
      write_loop(writer, part, ends_kernel);
    } else if (part->step->kind == XLAGPU_THUNK_CONDITIONAL) {
      write_conditional(writer, part);
    } else {
      xlagpu_placement next = {.barrier = 1};
      for (; part; part = part->next) xlagpu_write_step(writer, part, &next);
      if (!ends_kernel) write_barrier(writer);
    }
  }
}

static void write_all_needs(xlagpu_writer *writer, const xlagpu_schedule *schedule) {
  for (uint32_t i = 0; i < schedule->phase_count; i++) {
    for (const xlagpu_part *part = schedule->phases[i].first; part; part = part->next) {
      xlagpu_write_needs(writer, part);
      for (uint32_t j = 0; j < part->child_count; j++) {
        write_all_needs(writer, &part->children[j].schedule);
      }
    }
  }
}

/* %zero is 0, which the compiler cannot know. It hides what a kernel's own compilation could not
 * see either, so that no constant is folded here that was not folded there. */
static const char common_registers[] =
    ".reg .pred %yes;\n"
    ".reg .b32 %zero,%self,%decision,%thread,%block,%shared,%dynamic_shared,%barrier;\n"
    ".reg .b32 %cluster_barrier,%cluster_threads,%lanes,%unit,%word<4>;\n"
    ".reg .b32 %thread_x,%thread_y,%thread_z,%block_x,%block_y,%block_z,%grid_x,%grid_y,%grid_z;\n"
    ".reg .b64 %wide_zero,%from,%to,%offset,%entry;\n"
    "mov.u32 %zero,%ctaid.x;\n"
    "cvt.u64.u32 %wide_zero,%zero;\n"
    "mov.u32 %self,%tid.x;\n";

void xlagpu_write_kernel(xlagpu_writer *writer, const char *name, const xlagpu_schedule *schedule) {
  FILE *out = writer->out;
  uint32_t first_table = writer->table_count;
  write_all_needs(writer, schedule);
  writer->table_count = first_table;
  fprintf(out, ".visible .entry %s(", name);
  for (uint32_t i = 0; i < writer->slot_count; i++) {
    fprintf(out, "%s.param .u64 slot%u", i ? ", " : "", writer->slots[i]);
  }
  fprintf(out, ")\n.reqntid %u,1,1\n.minnctapersm 1\n{\n", writer->threads);
  const xlagpu_totals *totals = &schedule->totals;
  if (totals->shared_size) {
    fprintf(out, ".shared .align %d .b8 pool[%u];\n", XLAGPU_SHARED_ALIGNMENT, totals->shared_size);
  }
  if (totals->local_size) {
    fprintf(out, ".local .align %d .b8 depot0[%u];\n", XLAGPU_LOCAL_ALIGNMENT, totals->local_size);
  }
  fputs(common_registers, out);
  for (uint32_t i = 0; i < writer->slot_count; i++) {
    fprintf(out, ".reg .b64 %%slot%1$u;\nld.param.u64 %%slot%1$u,[slot%1$u];\n", writer->slots[i]);
  }
  write_schedule(writer, schedule, true);
  fputs("ret;\n}\n", out);
}
