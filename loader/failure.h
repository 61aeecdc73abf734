/* The ways in which a load fails. */
#ifndef XLAGPU_LOADER_FAILURE_H
#define XLAGPU_LOADER_FAILURE_H

#include "base/arena.h"
#include "base/error.h"

#define XLAGPU_INVALID(...) xlagpu_error_create(XLAGPU_INVALID_ARGUMENT, __VA_ARGS__)
#define XLAGPU_DAMAGED(...) xlagpu_error_create(XLAGPU_DATA_LOSS, __VA_ARGS__)
#define XLAGPU_PAST_LIMIT(...) xlagpu_error_create(XLAGPU_RESOURCE_EXHAUSTED, __VA_ARGS__)

/* What an executable needs and xlagpu lacks. Decoding goes on, so that the user learns it all. */
typedef struct xlagpu_refusals {
  xlagpu_arena *arena;
  const char **names;
  size_t count;
} xlagpu_refusals;

/* Adds a name unless it is listed. Fails only for lack of memory. */
XLAGPU_CHECKED __attribute__((format(printf, 2, 3))) xlagpu_error *xlagpu_refuse(
    xlagpu_refusals *refusals, const char *format, ...);

XLAGPU_MAKES_ERROR xlagpu_error *xlagpu_refusals_to_error(const xlagpu_refusals *refusals);

#endif
