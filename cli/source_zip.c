/* An .npz file, or the samples in an export. */

#include <stdlib.h>
#include <string.h>

#include "npy.h"
#include "source.h"

static bool read_member(array_source *source, source_entry *entry, size_t wanted_size,
                        stored_array *out_array) {
  (void)source;
  const xlagpu_zip_entry *member = &entry->member;
  if (member->encrypted) return FAIL("%s is encrypted", entry->label);
  storage *contents = &out_array->owner;
  bool intact = true;
  /* The header is enough to refuse an array that is larger than the program takes. */
  size_t limit = wanted_size + NPY_MAX_HEADER_SIZE;
  size_t size = member->size < limit ? member->size : limit;
  if (member->method == XLAGPU_ZIP_STORED) {
    *contents = (storage){(unsigned char *)member->data, size, STORAGE_BORROWED};
    intact = member->size == member->stored_size;
  } else if (member->method == XLAGPU_ZIP_DEFLATED) {
    *contents = storage_allocate(size);
    intact = xlagpu_zip_inflate(member, contents->bytes, size);
  } else {
    return FAIL("%s uses zip compression method %u; only stored and deflated members are read",
                entry->label, member->method);
  }
  if (!intact || (size == member->size && !xlagpu_zip_checksum_matches(member, contents->bytes))) {
    return FAIL("%s is damaged: it does not match its checksum", entry->label);
  }
  if (!npy_parse(out_array, entry->label)) return false;
  /* Data that the checksum has not vouched for is never used. */
  if (size < member->size) out_array->available = 0;
  return true;
}

/* What follows `folder` in a member's name, or NULL. An export that was unpacked and zipped again
 * often lies one folder deeper. */
static const char *name_within(const char *name, const char *folder) {
  if (!*folder) return name;
  size_t length = strlen(folder);
  const char *file = basename(name);
  if ((size_t)(file - name) < length) return NULL;
  const char *parent = file - length;
  return !strncmp(parent, folder, length) && (parent == name || parent[-1] == '/') ? file : NULL;
}

bool source_list_zip(array_source *source, const char *folder) {
  source->read = read_member;
  xlagpu_zip_directory directory;
  bool ok = xlagpu_zip_directory_open(&directory, source->contents.bytes, source->contents.size);
  xlagpu_zip_entry member;
  while (ok && directory.next < directory.end) {
    ok = xlagpu_zip_directory_read(&directory, &member);
    if (!ok) break;
    char *name = format_text("%.*s", (int)member.name_length, member.name);
    /* Some Windows tools separate folders with backslashes. */
    for (char *next = name; (next = strchr(next, '\\'));) *next = '/';
    const char *file = name_within(name, folder);
    char *key = file ? source_key_of_file(file) : NULL;
    if (key) source_add(source, key, format_text("%s in %s", name, source->path))->member = member;
    free(name);
  }
  return ok || FAIL("%s is a zip archive that is cut short or damaged", source->path);
}
