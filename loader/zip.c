#include "loader/zip.h"

enum { MEMBER_LIMIT = 1 << 20, NAME_SIZE = 1024, READ_STEP = 1 << 30, ENCRYPTED = 1 };

static voidpf open_memory(voidpf zip, const void *name, int mode) {
  (void)name, (void)mode;
  return zip;
}

static uLong read_memory(voidpf opaque, voidpf stream, void *destination, uLong size) {
  (void)stream;
  xlagpu_zip *zip = opaque;
  xlagpu_span rest = xlagpu_span_after(zip->archive, zip->cursor);
  if (size > rest.size) size = rest.size;
  memcpy(destination, rest.data, size);
  zip->cursor += size;
  return size;
}

static ZPOS64_T tell_memory(voidpf opaque, voidpf stream) {
  (void)stream;
  return ((xlagpu_zip *)opaque)->cursor;
}

static long seek_memory(voidpf opaque, voidpf stream, ZPOS64_T offset, int origin) {
  (void)stream;
  xlagpu_zip *zip = opaque;
  if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += zip->cursor;
  if (origin == ZLIB_FILEFUNC_SEEK_END) offset += zip->archive.size;
  if (offset > zip->archive.size) return -1;
  zip->cursor = offset;
  return 0;
}

static int succeed(voidpf opaque, voidpf stream) {
  (void)opaque, (void)stream;
  return 0;
}

static xlagpu_error *damaged(void) {
  return XLAGPU_DAMAGED("the zip archive is cut short or damaged");
}

xlagpu_error *xlagpu_zip_open(xlagpu_zip *zip, xlagpu_span archive, xlagpu_arena *arena) {
  *zip = (xlagpu_zip){.archive = archive};
  zlib_filefunc64_def access = {open_memory, read_memory, NULL,    tell_memory,
                                seek_memory, succeed,     succeed, zip};
  zip->file = unzOpen2_64("", &access);
  unz_global_info64 totals;
  if (!zip->file || unzGetGlobalInfo64(zip->file, &totals) != UNZ_OK) return damaged();
  if (totals.number_entry > MEMBER_LIMIT) {
    return XLAGPU_PAST_LIMIT("the zip archive is past the limit of %d members", MEMBER_LIMIT);
  }
  zip->members = XLAGPU_ARENA_NEW(arena, xlagpu_zip_member, totals.number_entry);
  if (!zip->members) return xlagpu_error_out_of_memory();
  for (; zip->member_count < totals.number_entry; zip->member_count++) {
    xlagpu_zip_member *member = &zip->members[zip->member_count];
    char name[NAME_SIZE + 1] = "";
    if ((zip->member_count ? unzGoToNextFile : unzGoToFirstFile)(zip->file) != UNZ_OK ||
        unzGetCurrentFileInfo64(zip->file, NULL, name, NAME_SIZE, NULL, 0, NULL, 0) != UNZ_OK ||
        unzGetFilePos64(zip->file, &member->position) != UNZ_OK) {
      return damaged();
    }
    /* Some Windows tools separate folders with backslashes. */
    for (char *next = name; (next = strchr(next, '\\'));) *next = '/';
    member->name = xlagpu_arena_copy(arena, name, strlen(name));
    if (!member->name) return xlagpu_error_out_of_memory();
  }
  return NULL;
}

static xlagpu_error *read_open_member(xlagpu_zip *zip, const unz_file_info64 *about,
                                      xlagpu_storage *storage, xlagpu_span *out_contents) {
  uint64_t size = about->uncompressed_size;
  if (!about->compression_method) {
    xlagpu_span rest = zip->archive, before;
    /* Members can overlap, so stored ones count against the allowance too. */
    if (size > storage->allowance ||
        !xlagpu_span_take(&rest, unzGetCurrentFileZStreamPos64(zip->file), &before) ||
        !xlagpu_span_take(&rest, size, out_contents)) {
      return damaged();
    }
    storage->allowance -= size;
    return crc32_z(0, out_contents->data, size) == about->crc ? NULL : damaged();
  }
  uint8_t *bytes;
  XLAGPU_RETURN_IF_ERROR(xlagpu_storage_add(storage, size, &bytes));
  for (uint64_t done = 0; done < size;) {
    int count = unzReadCurrentFile(zip->file, bytes + done,
                                   size - done < READ_STEP ? size - done : READ_STEP);
    if (count <= 0) return damaged();
    done += count;
  }
  *out_contents = (xlagpu_span){bytes, size};
  return unzCloseCurrentFile(zip->file) == UNZ_OK ? NULL : damaged();
}

xlagpu_error *xlagpu_zip_read(xlagpu_zip *zip, const xlagpu_zip_member *member,
                              xlagpu_storage *storage, xlagpu_span *out_contents) {
  unz_file_info64 about;
  if (unzGoToFilePos64(zip->file, &member->position) != UNZ_OK ||
      unzGetCurrentFileInfo64(zip->file, &about, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK) {
    return damaged();
  }
  if (about.flag & ENCRYPTED ||
      (about.compression_method && about.compression_method != Z_DEFLATED)) {
    return xlagpu_error_create(XLAGPU_UNIMPLEMENTED,
                               "%s is encrypted, or neither stored nor deflated", member->name);
  }
  if (unzOpenCurrentFile(zip->file) != UNZ_OK) return damaged();
  xlagpu_error *error = read_open_member(zip, &about, storage, out_contents);
  return error ? xlagpu_error_wrap(error, "%s", member->name) : NULL;
}

void xlagpu_zip_close(xlagpu_zip *zip) {
  if (zip->file) unzClose(zip->file);
}
