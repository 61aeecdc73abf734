/* Making errors. include/xlagpu/xlagpu.h has the half that users see. */
#ifndef XLAGPU_BASE_ERROR_H
#define XLAGPU_BASE_ERROR_H

#include "xlagpu/xlagpu.h"

#define XLAGPU_MAKES_ERROR __attribute__((warn_unused_result, returns_nonnull, cold))

XLAGPU_MAKES_ERROR __attribute__((format(printf, 2, 3))) xlagpu_error *xlagpu_error_create(
    xlagpu_status status, const char *format, ...);

/* Takes `error` and returns one whose message is "context: message". */
XLAGPU_MAKES_ERROR __attribute__((format(printf, 2, 3))) xlagpu_error *xlagpu_error_wrap(
    xlagpu_error *error, const char *format, ...);

/* Allocates nothing. */
XLAGPU_MAKES_ERROR xlagpu_error *xlagpu_error_out_of_memory(void);

/* Clang's static analyzer ignores returns_nonnull. */
#if defined __clang_analyzer__ && !defined XLAGPU_DEFINES_ERRORS
static inline xlagpu_error *xlagpu_error_is_made(xlagpu_error *error) {
  if (!error) __builtin_unreachable();
  return error;
}
#define xlagpu_error_create(...) xlagpu_error_is_made(xlagpu_error_create(__VA_ARGS__))
#define xlagpu_error_wrap(...) xlagpu_error_is_made(xlagpu_error_wrap(__VA_ARGS__))
#define xlagpu_error_out_of_memory() xlagpu_error_is_made(xlagpu_error_out_of_memory())
#endif

/* Destroys `error`, and says whether there was none: for work that may fail quietly. */
static inline bool xlagpu_succeeds(xlagpu_error *error) {
  bool succeeded = !error;
  xlagpu_error_destroy(error);
  return succeeded;
}

/* Returns from the calling function if `call` gives an error. */
#define XLAGPU_RETURN_IF_ERROR(call)  \
  do {                                \
    xlagpu_error *returned_ = (call); \
    if (returned_) return returned_;  \
  } while (0)

/* For the arguments of public functions. */
#define XLAGPU_REQUIRE(pointers)                                                                \
  do {                                                                                          \
    if (!(pointers)) {                                                                          \
      return xlagpu_error_create(XLAGPU_INVALID_ARGUMENT, "%s: an argument is NULL", __func__); \
    }                                                                                           \
  } while (0)

#endif
