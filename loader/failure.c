#include "loader/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { REFUSAL_LIMIT = 256, NAME_SIZE = 256, LIST_SIZE = 2048 };

xlagpu_error *xlagpu_refuse(xlagpu_refusals *refusals, const char *format, ...) {
  if (refusals->count == REFUSAL_LIMIT) return NULL;
  char name[NAME_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(name, sizeof name, format, arguments);
  va_end(arguments);
  for (size_t i = 0; i < refusals->count; i++) {
    if (!strcmp(refusals->names[i], name)) return NULL;
  }
  const char **names =
      xlagpu_arena_grow(refusals->arena, refusals->names, refusals->count, sizeof *names);
  const char *copy = xlagpu_arena_copy(refusals->arena, name, strlen(name));
  if (!names || !copy) return xlagpu_error_out_of_memory();
  refusals->names = names;
  names[refusals->count++] = copy;
  return NULL;
}

xlagpu_error *xlagpu_refusals_to_error(const xlagpu_refusals *refusals) {
  char list[LIST_SIZE] = "";
  size_t listed = 0;
  for (size_t used = 0; listed < refusals->count && used + NAME_SIZE + 2 < sizeof list; listed++) {
    used += sprintf(list + used, "%s%s", listed ? "; " : "", refusals->names[listed]);
  }
  return xlagpu_error_create(XLAGPU_UNIMPLEMENTED, "xlagpu does not support: %s%s", list,
                             listed < refusals->count ? "; and more" : "");
}
