/* An .npz file, or the samples in an export. */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "npy.h"
#include "source.h"

enum { METHOD_STORED = 0, FLAG_ENCRYPTED = 1, MAX_NAME_LENGTH = 65535, READ_SIZE = 1 << 20 };

static bool borrow_member(array_source *source, const unz_file_info64 *member,
                          storage *out_contents) {
  uint64_t offset = unzGetCurrentFileZStreamPos64(source->zip);
  size_t size = member->uncompressed_size;
  if (offset > source->contents.size || size > source->contents.size - offset) return false;
  *out_contents = (storage){source->contents.bytes + offset, size, STORAGE_BORROWED};
  return crc32_z(0, out_contents->bytes, size) == member->crc;
}

static bool inflate_member(array_source *source, size_t size, storage *out_contents) {
  *out_contents = storage_allocate(size);
  for (size_t done = 0; done < size;) {
    unsigned step = size - done < READ_SIZE ? size - done : READ_SIZE;
    int length = unzReadCurrentFile(source->zip, out_contents->bytes + done, step);
    if (length <= 0) return false;
    done += length;
  }
  return true;
}

static bool read_member(array_source *source, source_entry *entry, size_t wanted_size,
                        stored_array *out_array) {
  unz_file_info64 member;
  if (unzGoToFilePos64(source->zip, &entry->member) != UNZ_OK ||
      unzGetCurrentFileInfo64(source->zip, &member, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK) {
    return FAIL("%s is damaged", entry->label);
  }
  if (member.flag & FLAG_ENCRYPTED) return FAIL("%s is encrypted", entry->label);
  if (member.compression_method != METHOD_STORED && member.compression_method != Z_DEFLATED) {
    return FAIL("%s uses zip compression method %lu; only stored and deflated members are read",
                entry->label, member.compression_method);
  }

  /* The header is enough to refuse an array that is larger than the program takes. */
  size_t limit = wanted_size + NPY_MAX_HEADER_SIZE;
  size_t size = member.uncompressed_size < limit ? member.uncompressed_size : limit;
  bool intact = unzOpenCurrentFile(source->zip) == UNZ_OK &&
                (member.compression_method == METHOD_STORED
                     ? borrow_member(source, &member, &out_array->owner)
                     : inflate_member(source, size, &out_array->owner));
  /* This is where minizip compares the checksum of what it inflated. */
  if (unzCloseCurrentFile(source->zip) != UNZ_OK || !intact) {
    return FAIL("%s is damaged: it does not match its checksum", entry->label);
  }
  return npy_parse(out_array, entry->label);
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
  source->zip = unzOpen64(source->path);
  unz_global_info64 archive = {0};
  bool ok = source->zip && unzGetGlobalInfo64(source->zip, &archive) == UNZ_OK;
  char *name = allocate(MAX_NAME_LENGTH + 1, 1);
  for (uint64_t i = 0; ok && i < archive.number_entry; i++) {
    ok = (i ? unzGoToNextFile(source->zip) : unzGoToFirstFile(source->zip)) == UNZ_OK &&
         unzGetCurrentFileInfo64(source->zip, NULL, name, MAX_NAME_LENGTH, NULL, 0, NULL, 0) ==
             UNZ_OK;
    /* Some Windows tools separate folders with backslashes. */
    for (char *next = name; (next = strchr(next, '\\'));) *next = '/';
    const char *file = ok ? name_within(name, folder) : NULL;
    char *key = file ? source_key_of_file(file) : NULL;
    if (!key) continue;
    source_entry *entry = source_add(source, key, format_text("%s in %s", name, source->path));
    ok = unzGetFilePos64(source->zip, &entry->member) == UNZ_OK;
  }
  free(name);
  return ok || FAIL("%s is a zip archive that is cut short or damaged", source->path);
}
