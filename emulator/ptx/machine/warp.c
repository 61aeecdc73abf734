/* Runs the lanes of a warp. Those at the lowest instruction go first, so lanes that a branch parted
 * meet again where their paths join. */
#include <fenv.h>

#include "emulator/ptx/machine/machine.h"

PTX_INLINE void compute(const ptx_warp *warp, const ptx_instruction *instruction,
                        uint32_t *result) {
  instruction->compute(result, ptx_row(warp, instruction->a), ptx_row(warp, instruction->b),
                       ptx_row(warp, instruction->c), instruction->option);
}

PTX_INLINE void compute_in_lanes(const ptx_warp *warp, const ptx_instruction *instruction,
                                 ptx_mask lanes) {
  static const int host_modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  _Alignas(64) uint32_t computed[2 * PTX_LANES];
  uint32_t *row = ptx_row(warp, instruction->d);
  if (instruction->rounding) fesetround(host_modes[instruction->rounding]);
  compute(warp, instruction, computed);
  if (instruction->rounding) fesetround(FE_TONEAREST);
  if (!instruction->result_rows) *row = (*computed & lanes) | (*row & ~lanes);
  for (int i = 0; i < instruction->result_rows; i++)
    ptx_blend(row + i * PTX_LANES, computed + i * PTX_LANES, lanes);
}

PTX_INLINE void park(ptx_warp *warp, ptx_mask lanes, const ptx_instruction *next) {
  uint32_t index = next - warp->block->code;
  PTX_EACH_LANE(lane)
  warp->next[lane] = ptx_choose(lanes & ptx_lane_bits[lane], index, warp->next[lane]);
}

PTX_INLINE uint32_t lowest_next(const ptx_warp *warp, ptx_mask lanes) {
  uint32_t lowest = UINT32_MAX;
  for (int lane = 0; lane < PTX_LANES; lane++) {
    uint32_t next = warp->next[lane] | ptx_spread(!(lanes & ptx_lane_bits[lane]));
    lowest = next < lowest ? next : lowest;
  }
  return lowest;
}

PTX_INLINE void deliver(const ptx_warp *warp, const ptx_instruction *instruction,
                        const ptx_meeting *meeting, ptx_mask lanes) {
  if (!instruction->d) return;
  ptx_blend(ptx_row(warp, instruction->d), meeting->values, lanes);
  if (instruction->result_rows == 2)
    ptx_blend(ptx_row(warp, ptx_word(instruction->d, 1)), meeting->flags, lanes);
}

/* Runs a collective at once if `lanes` are exactly its members. */
PTX_INLINE bool meet_here(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  const uint32_t *members = ptx_row(warp, instruction->list[0]);
  uint32_t first = members[__builtin_ctz(lanes)];
  if ((first & warp->live) != lanes || ptx_lanes_with(members, first, lanes) != lanes) return false;
  ptx_meeting meeting;
  meeting.instruction = instruction;
  meeting.lanes = lanes;
  meeting.a = ptx_row(warp, instruction->a);
  meeting.b = ptx_row(warp, instruction->b);
  meeting.c = ptx_row(warp, instruction->c);
  instruction->collective(warp, &meeting);
  deliver(warp, instruction, &meeting, lanes);
  return true;
}

static const ptx_instruction *next_of(const ptx_warp *warp, unsigned lane) {
  return &warp->block->code[warp->next[lane]];
}

/* Runs the collective that `leader` is blocked at, if all its members are blocked at one like it.
 */
static bool meet_apart(ptx_warp *warp, unsigned leader) {
  const ptx_instruction *instruction = next_of(warp, leader);
  uint32_t members = ptx_row(warp, instruction->list[0])[leader];
  if (!(members >> leader & 1))
    ptx_fault(warp, instruction, 1u << leader, PTX_ILLEGAL_INSTRUCTION,
              "the thread is not in its member mask 0x%08x", members);
  if (members & warp->live & ~warp->blocked) return false;
  uint32_t a[PTX_LANES] = {0}, b[PTX_LANES] = {0}, c[PTX_LANES] = {0};
  ptx_meeting meeting = {instruction, members & warp->live, a, b, c, {0}, {0}};
  PTX_EACH_LANE_IN(lane, meeting.lanes) {
    const ptx_instruction *own = next_of(warp, lane);
    if (own->kind != PTX_COLLECTIVE || own->collective != instruction->collective ||
        own->option != instruction->option || ptx_row(warp, own->list[0])[lane] != members)
      return false;
    a[lane] = ptx_row(warp, own->a)[lane];
    b[lane] = ptx_row(warp, own->b)[lane];
    c[lane] = ptx_row(warp, own->c)[lane];
  }
  instruction->collective(warp, &meeting);
  PTX_EACH_LANE_IN(lane, meeting.lanes) {
    deliver(warp, next_of(warp, lane), &meeting, 1u << lane);
    warp->next[lane]++;
  }
  warp->blocked &= ~meeting.lanes;
  return true;
}

/* False if no blocked lane can go on. */
static bool unblock(ptx_warp *warp) {
  ptx_mask blocked = warp->blocked;
  PTX_EACH_LANE_IN(lane, blocked) {
    if (!(warp->blocked >> lane & 1)) continue;
    const ptx_instruction *instruction = next_of(warp, lane);
    if (instruction->kind == PTX_COLLECTIVE) {
      meet_apart(warp, lane);
    } else if (ptx_lanes_with(warp->next, warp->next[lane], warp->blocked) == PTX_ALL_LANES) {
      instruction->effect(warp, instruction, PTX_ALL_LANES);
      park(warp, PTX_ALL_LANES, instruction + 1);
      warp->blocked = 0;
    }
  }
  return warp->blocked != blocked;
}

static void jump(ptx_warp *warp, const ptx_instruction *instruction, ptx_mask lanes) {
  const uint32_t *distances = ptx_row(warp, instruction->a);
  PTX_EACH_LANE_IN(lane, lanes) warp->next[lane] = instruction->option + distances[lane];
  if (warp->has_polled) warp->yielded |= lanes;
}

/* Runs `active` together until they part, or wait, or reach `stop`, where other lanes are ready. */
PTX_INLINE void run_together(ptx_warp *warp, ptx_mask active, const ptx_instruction *at,
                             const ptx_instruction *stop) {
  const ptx_instruction *code = warp->block->code;
  bool is_converged = active == warp->live;
  for (; at < stop; at++) {
    ptx_mask lanes = active;
    if (at->guard) {
      lanes &= *ptx_row(warp, at->guard) ^ ptx_spread(at->is_guard_negated);
      if (!lanes) continue;
    } else if (__builtin_expect(at->kind == PTX_COMPUTE && is_converged, 1)) {
      compute(warp, at, ptx_row(warp, at->d));
      continue;
    }
    switch ((ptx_kind)at->kind) {
      case PTX_COMPUTE:
      case PTX_COMPUTE_ROUNDED: compute_in_lanes(warp, at, lanes); continue;
      case PTX_EFFECT:
        warp->has_polled |= at->polls;
        at->effect(warp, at, lanes);
        continue;
      case PTX_ALIGNED_EFFECT:
      case PTX_COLLECTIVE:
        if (at->kind == PTX_ALIGNED_EFFECT && lanes == PTX_ALL_LANES) {
          at->effect(warp, at, lanes);
        } else if (at->kind == PTX_ALIGNED_EFFECT || !meet_here(warp, at, lanes)) {
          park(warp, lanes, at);
          warp->blocked |= lanes;
          break;
        }
        if (!warp->barrier) continue;
        lanes = 0;
        break;
      case PTX_BRANCH:
        /* A loop that polls memory may be waiting for another lane or warp: let them run. */
        if (warp->has_polled && code + at->option <= at) {
          warp->yielded |= lanes;
        } else if (lanes == active && code + at->option > at) {
          at = code + at->option - 1;
          continue;
        }
        park(warp, lanes, code + at->option);
        break;
      case PTX_JUMP: jump(warp, at, lanes); break;
      case PTX_EXIT: warp->live &= ~lanes; break;
    }
    park(warp, active & ~lanes, at + 1);
    return;
  }
  park(warp, active, at);
}

PTX_INLINE void run_warp(ptx_warp *warp) {
  const ptx_block *block = warp->block;
  const ptx_function *function = block->kernel->function;
  uint32_t end = function->entry + function->length;
  warp->yielded = 0;
  warp->has_polled = false;
  while (warp->live && !warp->barrier) {
    ptx_mask ready = warp->live & ~warp->blocked & ~warp->yielded;
    if (ready) {
      uint32_t start = lowest_next(warp, ready);
      ptx_mask active = ptx_lanes_with(warp->next, start, ready);
      uint32_t stop = active == ready ? end : lowest_next(warp, ready & ~active);
      run_together(warp, active, block->code + start, block->code + stop);
    } else if (!unblock(warp)) {
      if (warp->yielded) return;
      ptx_fault(warp, next_of(warp, __builtin_ctz(warp->blocked)), warp->blocked,
                PTX_ILLEGAL_INSTRUCTION, "deadlock: the rest of the warp never arrives");
    }
  }
}

PTX_VERSIONED(run_warp, (ptx_warp * warp), run_warp(warp))
void (*const ptx_run_warp[2])(ptx_warp *warp) = PTX_VERSIONS(run_warp);
