/* One step inside a fused kernel: the threads that stand in for its blocks, and what they do. */
#include <inttypes.h>
#include <sys/param.h>

#include "cuda/fusion/writer.h"

static void write_code_needs(FILE *out, const xlagpu_code *code) {
  for (uint32_t i = 0; i < code->need_count; i++) {
    xlagpu_code *need = code->needs[i];
    if (need->is_written) continue;
    need->is_written = true;
    write_code_needs(out, need);
    fwrite(need->text, 1, need->text_size, out);
  }
}

static void write_offset_table(xlagpu_writer *writer, const xlagpu_loop_offset *moving) {
  if (!moving || !moving->table) return;
  fprintf(writer->out, ".global .align 8 .u64 offsets%u[%" PRIu64 "] = ", writer->table_count++,
          moving->table_size);
  for (uint64_t i = 0; i < moving->table_size; i++) {
    fprintf(writer->out, "%c%" PRIu64, i ? ',' : '{', moving->table[i]);
  }
  fputs("};\n", writer->out);
}

void xlagpu_write_needs(xlagpu_writer *writer, const xlagpu_part *part) {
  if (part->code) write_code_needs(writer->out, part->code);
  if (part->step->kind != XLAGPU_THUNK_COPY) return;
  write_offset_table(writer, part->step->copy.source.loop_offset);
  write_offset_table(writer, part->step->copy.destination.loop_offset);
}

/* Splits the register `index` into the coordinates that `axes` asks for. */
static void write_coordinates(FILE *out, const char *index, const uint32_t extents[3],
                              unsigned axes) {
  uint32_t stride = 1, total = extents[0] * extents[1] * extents[2];
  for (int axis = 0; axis < 3; stride *= extents[axis++]) {
    if (!(axes >> axis & 1)) continue;
    fprintf(out, "div.u32 %1$s_%2$c,%1$s,%3$u;\n", index, 'x' + axis, stride);
    if (stride * extents[axis] == total) continue;
    fprintf(out, "rem.u32 %1$s_%2$c,%1$s_%2$c,%3$u;\n", index, 'x' + axis, extents[axis]);
  }
}

static void write_argument(FILE *out, const xlagpu_launch_thunk *launch, xlagpu_argument argument,
                           uint32_t index) {
  const xlagpu_relocation *relocation = xlagpu_argument_relocation(launch, argument);
  if (relocation) {
    xlagpu_slice slice = launch->buffers[relocation->buffer].slice;
    fprintf(out, ".reg .b64 %%argument%1$u;\nadd.u64 %%argument%1$u,%%slot%2$u,%3$" PRIu64 ";\n",
            index, slice.allocation, slice.offset);
    return;
  }
  uint64_t value = xlagpu_little_endian(
      launch->parameter_bytes + launch->parameter_offsets[argument.parameter] + argument.offset,
      argument.size);
  bool is_wide = argument.size == sizeof value;
  fprintf(out, ".reg .b%1$u %%%2$s%3$u;\nadd.u%1$u %%%2$s%3$u,%%%4$s,0x%5$" PRIx64 ";\n",
          8 * argument.size, is_wide ? "argument" : "narrow", index, is_wide ? "wide_zero" : "zero",
          value);
}

static void write_lanes(FILE *out, uint32_t threads) {
  uint32_t partial = threads % XLAGPU_WARP;
  fprintf(out, "mov.b32 %%lanes,0x%x;\n", partial ? (1U << partial) - 1 : UINT32_MAX);
  if (!partial || threads == partial) return;
  fprintf(out, "setp.lt.u32 %%yes,%%thread,%u;\nselp.b32 %%lanes,0xffffffff,%%lanes,%%yes;\n",
          threads - partial);
}

static void write_launch(FILE *out, const xlagpu_part *part, xlagpu_placement *next) {
  const xlagpu_launch_thunk *launch = &part->step->launch;
  const xlagpu_code *code = part->code;
  for (uint32_t i = 0; i < code->argument_count; i++) {
    write_argument(out, launch, code->arguments[i], i);
  }
  write_coordinates(out, "%thread", launch->block, code->axes);
  write_coordinates(out, "%block", launch->grid, code->axes >> 3);
  for (int axis = 0; axis < 3; axis++) {
    if (!(code->axes >> (6 + axis) & 1)) continue;
    fprintf(out, "add.u32 %%grid_%c,%%zero,%u;\n", 'x' + axis, launch->grid[axis]);
  }
  if (code->has_shared) {
    fprintf(out,
            "mov.u32 %%shared,pool;\nadd.u32 %%shared,%%shared,%u;\n"
            "mad.lo.u32 %%shared,%%block,%u,%%shared;\nadd.u32 %%dynamic_shared,%%shared,%u;\n",
            next->shared_offset, part->block_shared_size,
            roundup(code->static_shared_size, XLAGPU_SHARED_ALIGNMENT));
    next->shared_offset += part->block_shared_size * part->block_count;
  }
  if (xlagpu_part_takes_barrier(part)) {
    fprintf(out, "add.u32 %%barrier,%s,%u;\n", part->block_count > 1 ? "%block" : "0",
            next->barrier);
    next->barrier += part->block_count;
  }
  if (code->uses & XLAGPU_USES_CLUSTER) {
    fprintf(out, "mov.u32 %%cluster_barrier,%u;\nmov.u32 %%cluster_threads,%u;\n", next->barrier++,
            part->block_threads * part->block_count);
  }
  if (code->uses & (XLAGPU_USES_WARP | XLAGPU_USES_BARRIER)) write_lanes(out, part->block_threads);
  /* A launch starts with its warps converged, and aligned instructions count on that. */
  if (code->uses & XLAGPU_USES_WARP) fputs("bar.warp.sync %lanes;\n", out);
  fwrite(code->text, 1, code->text_size, out);
}

/* Sets the register `place` to the address of unit number %unit. */
static void write_address(xlagpu_writer *writer, const char *place, xlagpu_slice slice,
                          uint32_t unit) {
  FILE *out = writer->out;
  const xlagpu_loop_offset *moving = slice.loop_offset;
  fprintf(out, "add.u64 %1$s,%%slot%2$u,%3$" PRIu64 ";\nmad.wide.u32 %1$s,%%unit,%4$u,%1$s;\n",
          place, slice.allocation, slice.offset, unit);
  if (!moving) return;
  if (moving->table) {
    fprintf(out,
            "min.u64 %%offset,%%trips%u,%" PRIu64
            ";\nmov.u64 %%entry,offsets%u;\n"
            "mad.lo.u64 %%entry,%%offset,8,%%entry;\nld.global.nc.u64 %%offset,[%%entry];\n",
            moving->loop_depth, moving->table_size - 1, writer->table_count++);
  } else {
    fprintf(out,
            "mad.lo.u64 %%offset,%%trips%u,0x%" PRIx64 ",0x%" PRIx64
            ";\n"
            "max.s64 %%offset,%%offset,0;\nmin.s64 %%offset,%%offset,%" PRId64 ";\n",
            moving->loop_depth, (uint64_t)moving->stride, (uint64_t)moving->start, moving->limit);
  }
  fprintf(out, "add.u64 %1$s,%1$s,%%offset;\n", place);
}

static void write_mover(xlagpu_writer *writer, const xlagpu_part *part) {
  static const struct {
    const char *type, *registers;
  } units[] = {[1] = {"u8", "%word0"},
               [2] = {"u16", "%word0"},
               [4] = {"b32", "%word0"},
               [8] = {"v2.b32", "{%word0,%word1}"},
               [16] = {"v4.b32", "{%word0,%word1,%word2,%word3}"}};
  FILE *out = writer->out;
  const xlagpu_thunk *step = part->step;
  bool is_copy = step->kind == XLAGPU_THUNK_COPY;
  xlagpu_slice to = is_copy ? step->copy.destination : step->fill.destination;
  const char *type = units[part->unit].type, *registers = units[part->unit].registers;
  if (part->block_count > 1) {
    fprintf(out,
            "mad.lo.u32 %%unit,%%block,%u,%%thread;\n"
            "setp.ge.u32 %%yes,%%unit,%" PRIu64 ";\n@%%yes bra done;\n",
            part->block_threads, to.size / part->unit);
  } else {
    fputs("mov.u32 %unit,%thread;\n", out);
  }
  if (is_copy) {
    write_address(writer, "%from", step->copy.source, part->unit);
    fprintf(out, "ld.global.%s %s,[%%from];\n", type, registers);
  }
  for (uint32_t i = 0; !is_copy && i < howmany(part->unit, 4); i++) {
    fprintf(out, "mov.b32 %%word%u,0x%x;\n", i, step->fill.pattern);
  }
  write_address(writer, "%to", to, part->unit);
  fprintf(out, "st.global.%s [%%to],%s;\n", type, registers);
}

static void write_seed(xlagpu_writer *writer, const xlagpu_part *part) {
  xlagpu_slice to = part->step->rng_seed.destination;
  fprintf(writer->out,
          "add.u64 %%to,%%slot%u,%" PRIu64
          ";\nmov.b64 {%%word0,%%word1},%%slot%u;\n"
          "st.global.b32 [%%to],%%word0;\nst.global.b32 [%%to+4],%%word1;\n",
          to.allocation, to.offset, writer->seed_slot);
}

/* Sets %thread and %block, and sends the threads that have no share in the step to `skip`. Returns
 * how many blocks run side by side. */
static uint32_t write_assignment(const xlagpu_writer *writer, const xlagpu_part *part,
                                 xlagpu_placement *next) {
  FILE *out = writer->out;
  uint32_t stride = writer->threads == 1 ? 1 : xlagpu_whole_warps(part->block_threads);
  uint32_t abreast = MIN(part->block_count, writer->threads / stride);
  if (next->thread + abreast * stride > writer->threads) next->thread = 0;
  fprintf(out, "sub.u32 %%thread,%%self,%u;\nmov.u32 %%block,%%zero;\n", next->thread);
  next->thread += abreast * stride;
  static const char bound[] = "setp.ge.u32 %%yes,%%thread,%u;\n@%%yes bra skip;\n";
  if (abreast > 1) {
    if (abreast * stride < writer->threads) fprintf(out, bound, abreast * stride);
    fprintf(out, "div.u32 %%block,%%thread,%1$u;\nrem.u32 %%thread,%%thread,%1$u;\n", stride);
  }
  if (part->block_threads < (abreast > 1 ? stride : writer->threads)) {
    fprintf(out, bound, part->block_threads);
  }
  return abreast;
}

void xlagpu_write_step(xlagpu_writer *writer, const xlagpu_part *part, xlagpu_placement *next) {
  FILE *out = writer->out;
  fputs("{\n", out);
  uint32_t abreast = write_assignment(writer, part, next);
  bool takes_turns = abreast < part->block_count;
  if (takes_turns) fputs("turn:\n.pragma \"nounroll\";\n", out);
  if (part->code) {
    write_launch(out, part, next);
  } else if (part->step->kind == XLAGPU_THUNK_RNG_SEED) {
    write_seed(writer, part);
  } else {
    write_mover(writer, part);
  }
  fputs("done:\n", out);
  if (takes_turns) {
    fprintf(out, "add.u32 %%block,%%block,%u;\nsetp.lt.u32 %%yes,%%block,%u;\n@%%yes bra turn;\n",
            abreast, part->block_count);
  }
  fputs("skip:\n}\n", out);
}
