/* A folder or file of arrays. Opening one lists its entries; each is read only when asked for. */
#ifndef CLI_SOURCE_H
#define CLI_SOURCE_H

#include "base/zip.h"
#include "names.h"
#include "stored_array.h"

typedef struct file_identity {
  dev_t device;
  ino_t inode;
} file_identity;

typedef struct source_entry {
  char *key;   /* The name within the source, less ".npy". */
  char *label; /* For messages. In a folder, the file's path. */
  union {
    file_identity file; /* In a folder, once it has been read. */
    xlagpu_zip_entry member;
    json_t *tensor;
  };
} source_entry;

typedef struct array_source array_source;

/* May stop after `wanted_size` bytes of data. The caller releases `out_array->owner` either way. */
typedef bool source_reader(array_source *source, source_entry *entry, size_t wanted_size,
                           stored_array *out_array);

struct array_source {
  const char *path;
  file_identity identity;
  bool is_folder;
  source_reader *read;
  source_entry *entries;
  size_t entry_count;
  size_t entry_capacity;

  storage contents;
  json_t *header;
};

/* Tells formats apart by content. The caller closes the source even after a failure. */
bool source_open(array_source *source, const char *path, const name_table *names);
/* The arrays in one folder of an export, "inputs/" or "expected/". */
bool source_open_samples(array_source *source, const char *path, const char *folder);
/* Arrays that were read from it may point into it until then. */
void source_close(array_source *source);

/* Whether this is the source itself, or a file that was read from it. */
bool source_uses(const array_source *source, const struct stat *status);

/* ---- For the formats ---- */

/* Takes both strings. */
source_entry *source_add(array_source *source, char *key, char *label);
/* The key for a relative path, or NULL if it is hidden or no .npy file. */
char *source_key_of_file(const char *path);

bool source_list_folder(array_source *source, const name_table *names);
bool source_list_zip(array_source *source, const char *folder);
bool source_list_safetensors(array_source *source);

#endif
