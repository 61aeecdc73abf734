/* A folder of .npy files. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "npy.h"
#include "source.h"

static bool read_file(array_source *source, source_entry *entry, size_t wanted_size,
                      stored_array *out_array) {
  (void)source;
  (void)wanted_size;
  struct stat status;
  if (!storage_open_file(entry->label, &out_array->owner, &status)) return false;
  entry->file = (file_identity){status.st_dev, status.st_ino};
  return npy_parse(out_array, entry->label);
}

static bool is_folder(DIR *parent, const struct dirent *item) {
  if (item->d_type != DT_LNK && item->d_type != DT_UNKNOWN) return item->d_type == DT_DIR;
  struct stat status;
  return fstatat(dirfd(parent), item->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

/* `path` ends in a slash. Only subfolders that are named after arrays are entered, which bounds
 * the walk whatever else lies about. */
static bool list_folder(array_source *source, const name_table *names, const char *path,
                        size_t root_length) {
  DIR *folder = opendir(path);
  if (!folder) return FAIL("cannot read %s: %s", path, strerror(errno));
  bool ok = true;
  for (const struct dirent *item; ok && (item = readdir(folder));) {
    if (item->d_name[0] == '.') continue;
    char *child = format_text("%s%s", path, item->d_name);
    if (!is_folder(folder, item)) {
      char *key = source_key_of_file(child + root_length);
      if (key) source_add(source, key, format_text("%s", child));
    } else if (name_table_has_prefix(names, child + root_length)) {
      char *subfolder = format_text("%s/", child);
      ok = list_folder(source, names, subfolder, root_length);
      free(subfolder);
    }
    free(child);
  }
  closedir(folder);
  return ok;
}

bool source_list_folder(array_source *source, const name_table *names) {
  source->read = read_file;
  bool has_slash = source->path[strlen(source->path) - 1] == '/';
  char *root = format_text("%s%s", source->path, has_slash ? "" : "/");
  bool ok = list_folder(source, names, root, strlen(root));
  free(root);
  return ok;
}
