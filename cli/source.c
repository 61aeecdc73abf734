#include "source.h"

#include <stdlib.h>
#include <string.h>

#include "npy.h"

source_entry *source_add(array_source *source, char *key, char *label) {
  if (source->entry_count == source->entry_capacity) {
    source->entry_capacity = 2 * source->entry_capacity + 16;
    source_entry *grown = reallocarray(source->entries, source->entry_capacity, sizeof *grown);
    if (!grown) exit_out_of_memory();
    source->entries = grown;
  }
  source_entry *entry = &source->entries[source->entry_count++];
  *entry = (source_entry){.key = key, .label = label};
  return entry;
}

char *source_key_of_file(const char *path) {
  const char *suffix = strrchr(path, '.');
  if (!suffix || strcasecmp(suffix, ".npy") != 0 || *basename(path) == '.') return NULL;
  return format_text("%.*s", (int)(suffix - path), path);
}

static bool read_lone_array(array_source *source, source_entry *entry, size_t wanted_size,
                            stored_array *out_array) {
  (void)wanted_size;
  out_array->owner = (storage){source->contents.bytes, source->contents.size, STORAGE_BORROWED};
  return npy_parse(out_array, entry->label);
}

static bool list_lone_array(array_source *source) {
  char *key = source_key_of_file(basename(source->path));
  source_add(source, key ? key : format_text("%s", basename(source->path)),
             format_text("%s", source->path));
  source->read = read_lone_array;
  return true;
}

static bool open_file(array_source *source, const char *path) {
  struct stat status;
  *source = (array_source){.path = path};
  if (!storage_open_file(path, &source->contents, &status)) return false;
  source->identity = (file_identity){status.st_dev, status.st_ino};
  return true;
}

static int compare_entries(const void *left, const void *right) {
  return strverscmp(((const source_entry *)left)->label, ((const source_entry *)right)->label);
}

bool source_open(array_source *source, const char *path, const name_table *names) {
  struct stat status;
  if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
    *source = (array_source){.path = path, {status.st_dev, status.st_ino}, true};
    if (!source_list_folder(source, names)) return false;
    /* Messages should not depend on the file system's order. */
    if (source->entries) {
      qsort(source->entries, source->entry_count, sizeof(source_entry), compare_entries);
    }
    return true;
  }
  if (!open_file(source, path)) return false;
  const storage *contents = &source->contents;
  if (npy_has_magic(contents)) return list_lone_array(source);
  if (xlagpu_zip_has_magic(contents->bytes, contents->size)) return source_list_zip(source, "");
  if (contents->size > 8 && contents->bytes[8] == '{') return source_list_safetensors(source);
  if (!contents->size) return FAIL("%s is empty", path);
  return FAIL("%s is not a .npy, .npz or .safetensors file", path);
}

bool source_open_samples(array_source *source, const char *path, const char *folder) {
  if (!open_file(source, path)) return false;
  if (xlagpu_zip_has_magic(source->contents.bytes, source->contents.size))
    return source_list_zip(source, folder);
  return FAIL("%s is not an export, so it has no samples", path);
}

void source_close(array_source *source) {
  for (size_t i = 0; i < source->entry_count; i++) {
    free(source->entries[i].key);
    free(source->entries[i].label);
  }
  free(source->entries);
  json_decref(source->header);
  storage_release(&source->contents);
}

static bool is_same_file(file_identity file, const struct stat *status) {
  return file.device == status->st_dev && file.inode == status->st_ino;
}

bool source_uses(const array_source *source, const struct stat *status) {
  for (size_t i = 0; source->is_folder && i < source->entry_count; i++) {
    if (is_same_file(source->entries[i].file, status)) return true;
  }
  return source->path && is_same_file(source->identity, status);
}
