#include "cuda/fusion/launch.h"

#include <stdlib.h>
#include <sys/param.h>

typedef struct access_list {
  const xlagpu_program *program;
  xlagpu_arena *scratch;
  size_t count;
  xlagpu_access *accesses;
} access_list;

static bool add_access(access_list *list, xlagpu_access access) {
  list->accesses = xlagpu_arena_grow(list->scratch, list->accesses, list->count, sizeof access);
  if (list->accesses) list->accesses[list->count++] = access;
  return list->accesses;
}

static bool list_accesses(access_list *list, const xlagpu_part *parts, size_t count) {
  for (const xlagpu_part *part = parts; part < parts + count; part++) {
    for (uint32_t i = 0; i < xlagpu_step_access_count(part->step); i++) {
      if (!add_access(list, xlagpu_step_access(part->step, i))) return false;
    }
    if (part->step->kind == XLAGPU_THUNK_RNG_SEED &&
        !add_access(list, (xlagpu_access){.slot = list->program->seed_slot})) {
      return false;
    }
    for (uint32_t i = 0; i < part->child_count; i++) {
      if (!list_accesses(list, part->children[i].parts, part->children[i].count)) return false;
    }
  }
  return true;
}

static int compare_accesses(const void *left, const void *right) {
  const xlagpu_access *a = left, *b = right;
  if (a->slot != b->slot) return a->slot < b->slot ? -1 : 1;
  if (a->writes != b->writes) return a->writes - b->writes;
  return (a->begin > b->begin) - (a->begin < b->begin);
}

/* Sorts the list, and joins the ranges that touch. Returns the number of slots. */
static uint32_t merge(access_list *list) {
  if (!list->count) return 0;
  qsort(list->accesses, list->count, sizeof *list->accesses, compare_accesses);
  xlagpu_access *last = list->accesses;
  uint32_t slot_count = 1;
  for (size_t i = 1; i < list->count; i++) {
    xlagpu_access next = list->accesses[i];
    slot_count += next.slot != last->slot;
    if (next.slot == last->slot && next.writes == last->writes && next.begin <= last->end) {
      last->end = MAX(last->end, next.end);
    } else {
      *++last = next;
    }
  }
  list->count = last + 1 - list->accesses;
  return slot_count;
}

/* An empty buffer at the start of each slot gives its address, and makes no edge. */
bool xlagpu_fused_launch_describe(xlagpu_program *program, xlagpu_arena *scratch,
                                  const xlagpu_part *parts, size_t count,
                                  xlagpu_launch_thunk *launch, const uint32_t **out_slots) {
  access_list list = {.program = program, .scratch = scratch};
  if (!list_accesses(&list, parts, count)) return false;
  uint32_t slot_count = merge(&list);
  xlagpu_arena *arena = &program->arena;
  xlagpu_kernel_buffer *buffers =
      XLAGPU_ARENA_NEW(arena, xlagpu_kernel_buffer, slot_count + list.count);
  xlagpu_relocation *relocations = XLAGPU_ARENA_NEW(arena, xlagpu_relocation, slot_count);
  uint32_t *offsets = XLAGPU_ARENA_NEW(arena, uint32_t, slot_count);
  uint32_t *slots = XLAGPU_ARENA_NEW(scratch, uint32_t, slot_count);
  launch->parameter_size = slot_count * sizeof(uint64_t);
  launch->parameter_bytes = XLAGPU_ARENA_NEW(arena, uint8_t, launch->parameter_size);
  if (!buffers || !relocations || !offsets || !slots || !launch->parameter_bytes) return false;
  for (uint32_t i = 0, next = 0; i < list.count; i++) {
    xlagpu_access access = list.accesses[i];
    buffers[slot_count + i] = (xlagpu_kernel_buffer){
        {access.slot, access.begin, access.end - access.begin, NULL}, access.writes, false};
    if (next && slots[next - 1] == access.slot) continue;
    buffers[next].slice.allocation = slots[next] = access.slot;
    offsets[next] = next * sizeof(uint64_t);
    relocations[next] = (xlagpu_relocation){next, offsets[next]};
    next++;
  }
  launch->buffer_count = slot_count + list.count;
  launch->buffers = buffers;
  launch->parameter_count = launch->relocation_count = slot_count;
  launch->parameter_offsets = offsets;
  launch->relocations = relocations;
  *out_slots = slots;
  return true;
}
