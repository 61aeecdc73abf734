/* Seeded random executables that use every kind of thunk, and a plain interpreter for them. */
#ifndef TESTS_RUNTIME_RANDOM_PROGRAMS_H
#define TESTS_RUNTIME_RANDOM_PROGRAMS_H

#include "base/arena.h"
#include "runtime/executable.h"

/* Allocations 0 to 2 are byte arrays that are both input and output. Allocation 3 is temporary. */
enum { STATE_COUNT = 3, STATE_SIZE = 1024 };

typedef uint8_t random_state[STATE_COUNT][STATE_SIZE];

const xlagpu_executable *draw_executable(xlagpu_arena *arena, uint64_t seed);
void interpret(const xlagpu_executable *executable, random_state state, uint64_t rng_seed);

#endif
