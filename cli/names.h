/* Which array of a signature a file's name or an archive's key stands for. */
#ifndef CLI_NAMES_H
#define CLI_NAMES_H

#include "array.h"

/* Ways to spell params['layers'][0]['b'], the closest first. */
typedef enum spelling {
  SPELLING_EXACT,
  SPELLING_PATH,     /* params.layers.0.b, params/layers/0/b */
  SPELLING_FLAT,     /* params_layers_0_b */
  SPELLING_ROOTLESS, /* layers.0.b, as in a checkpoint of one argument */
  SPELLING_COUNT,
} spelling;

typedef struct spelled_name {
  char *text;
  size_t index;
} spelled_name;

typedef struct name_table {
  size_t count;
  spelled_name *sorted[SPELLING_COUNT];
} name_table;

name_table name_table_create(const array_list *list);
void name_table_destroy(name_table *table);

typedef struct name_match {
  size_t index;       /* SIZE_MAX if the key names nothing. */
  size_t other_index; /* SIZE_MAX unless it is ambiguous. */
  spelling how;
} name_match;

name_match name_table_find(const name_table *table, const char *key);

/* Whether a file under this relative folder could be named after an array. */
bool name_table_has_prefix(const name_table *table, const char *folder);

/* The position in "3", "003" or "arr_3", or SIZE_MAX. */
size_t key_position(const char *key);

#endif
