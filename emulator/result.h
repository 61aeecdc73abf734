/* Result codes, and the explanation that each thread keeps of its last failure. */
#ifndef EMULATOR_RESULT_H
#define EMULATOR_RESULT_H

#include <stdbool.h>

#include "driver_api/types.h"

enum { RESULT_TEXT_SIZE = 1024 };

/* Sets what cuGetErrorString tells this thread about `result`. */
__attribute__((format(printf, 2, 3))) void result_explain(CUresult result, const char *format, ...);

/* Finds a code by its name in cuda.h. */
bool result_from_name(const char *name, CUresult *out_result);

/* Evaluates to `result`, having explained it. */
#define REFUSE(result, ...) (result_explain(result, __VA_ARGS__), result)
#define REFUSE_NO_HOST_MEMORY() REFUSE(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory")

/* The emulator is mostly rules. These two return from the function at the first broken one. */
#define TRY(expression)                  \
  do {                                   \
    const CUresult tried = (expression); \
    if (tried) return tried;             \
  } while (0)
#define REQUIRE(condition, ...)                                             \
  do {                                                                      \
    if (!(condition)) return REFUSE(CUDA_ERROR_INVALID_VALUE, __VA_ARGS__); \
  } while (0)
#define REQUIRE_POINTER(pointer) REQUIRE(pointer, "the argument " #pointer " is NULL")

#endif
