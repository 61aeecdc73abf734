#include "tests/loader/build.h"

#include <brotli/encode.h>
#include <criterion/criterion.h>
#include <ftw.h>
#include <highwayhash/c_bindings.h>
#include <minizip/zip.h>
#include <snappy-c.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/arena.h"
#include "proto/executable.pb-c.h"
#include "proto/hlo.pb-c.h"

enum { BLOCK_SIZE = 1 << 16, BLOCK_HEADER_SIZE = 24 };

static xlagpu_arena arena;
static char root[] = P_tmpdir "/xlagpu-test-XXXXXX";

void *test_allocate(size_t size) {
  void *memory = xlagpu_arena_allocate(&arena, size + 1, 1);
  if (!memory) abort();
  return memory;
}

const char *text_of(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text;
  if (vasprintf(&text, format, arguments) < 0) abort();
  va_end(arguments);
  const char *copy = xlagpu_arena_copy(&arena, text, strlen(text));
  free(text);
  return copy;
}

const char *repeat(const char *text, size_t count) {
  char *all = test_allocate(strlen(text) * count);
  for (char *end = all; count; count--) end = stpcpy(end, text);
  return all;
}

xlagpu_span join(xlagpu_span first, xlagpu_span second) {
  uint8_t *bytes = test_allocate(first.size + second.size);
  memcpy(mempcpy(bytes, first.data, first.size), second.data, second.size);
  return (xlagpu_span){bytes, first.size + second.size};
}

xlagpu_span varint(uint64_t value) {
  uint8_t *bytes = test_allocate(10);
  size_t size = 0;
  for (; value >= 0x80; value >>= 7) bytes[size++] = value | 0x80;
  bytes[size++] = value;
  return (xlagpu_span){bytes, size};
}

xlagpu_span sized(xlagpu_span bytes) { return join(varint(bytes.size), bytes); }

/* A message, also where proto/ declares it as bytes. */
static const ProtobufCMessageDescriptor *type_inside(const ProtobufCFieldDescriptor *field) {
  if (!field) return NULL;
  if (field->descriptor) return field->descriptor;
  if (!strcmp(field->name, "computations")) return &xlagpu__hlo_computation__descriptor;
  if (!strcmp(field->name, "literal")) return &xlagpu__literal__descriptor;
  return &xlagpu__hlo_module_with_config__descriptor;
}

static xlagpu_span encode_string(const char **text) {
  if (*(*text)++ == '\'') {
    xlagpu_span string = {(const uint8_t *)*text, strcspn(*text, "'")};
    *text += string.size + 1;
    return string;
  }
  size_t size = strspn(*text, "0123456789abcdef") / 2;
  uint8_t *bytes = test_allocate(size);
  for (size_t i = 0; i < size; i++, *text += 2) {
    bytes[i] = strtoul((char[]){(*text)[0], (*text)[1], 0}, NULL, 16);
  }
  return (xlagpu_span){bytes, size};
}

static xlagpu_span encode_fields(const ProtobufCMessageDescriptor *type, const char **text) {
  xlagpu_span all = XLAGPU_SPAN("");
  while (*(*text += strspn(*text, " ")) && **text != '}') {
    const char *name = text_of("%.*s", (int)strcspn(*text, ": {"), *text);
    *text += strlen(name);
    *text += strspn(*text, ": ");
    const ProtobufCFieldDescriptor *field =
        type ? protobuf_c_message_descriptor_get_field_by_name(type, name) : NULL;
    uint64_t number = field ? field->id : strtoul(name, NULL, 10);
    cr_assert(number, "no field is named '%s'", name);
    bool has_length = strchr("{'#", **text);
    xlagpu_span value;
    if (**text == '{') {
      ++*text;
      value = sized(encode_fields(type_inside(field), text));
      cr_assert_eq(*(*text)++, '}');
    } else {
      value = has_length ? sized(encode_string(text)) : varint(strtoll(*text, (char **)text, 0));
    }
    all = join(all, join(varint(8 * number + (has_length ? 2 : 0)), value));
  }
  return all;
}

xlagpu_span encode(const char *text) {
  xlagpu_span message = encode_fields(&xlagpu__gpu_executable__descriptor, &text);
  cr_assert_str_empty(text);
  return message;
}

static xlagpu_span compress_with(char method, xlagpu_span plain) {
  size_t size = 2 * plain.size + 1024;
  uint8_t *bytes = test_allocate(size);
  if (method == 's') snappy_compress((const char *)plain.data, plain.size, (char *)bytes, &size);
  if (method == 'b') BrotliEncoderCompress(1, 20, 0, plain.size, plain.data, &size, bytes);
  if (method == 'z') size = ZSTD_compress(bytes, size, plain.data, plain.size, 1);
  if (method == 'l') compress(bytes, &size, plain.data, plain.size);
  return (xlagpu_span){bytes, size};
}

xlagpu_span compress_with_zstd(xlagpu_span plain) { return compress_with('z', plain); }

xlagpu_span compress_with_zlib(xlagpu_span plain) { return compress_with('l', plain); }

static uint64_t hash(const void *bytes, size_t size) {
  HHKey key;
  memcpy(key, "Riegeli/records\nRiegeli/records\n", sizeof key);
  return HighwayHash64(key, bytes, size);
}

static xlagpu_span add_chunk(xlagpu_span file, uint64_t type_and_count, size_t decoded_size,
                             xlagpu_span data) {
  uint64_t header[5] = {0, data.size, hash(data.data, data.size), type_and_count, decoded_size};
  header[0] = hash(header + 1, sizeof header - sizeof *header);
  xlagpu_span rest = join((xlagpu_span){(uint8_t *)header, sizeof header}, data), part;
  for (size_t start = file.size; rest.size; file = join(file, part)) {
    if (file.size % BLOCK_SIZE == 0) {
      uint64_t block[3] = {0, file.size - start, BLOCK_HEADER_SIZE + rest.size};
      block[0] = hash(block + 1, sizeof block - sizeof *block);
      file = join(file, (xlagpu_span){(uint8_t *)block, sizeof block});
    }
    size_t room = BLOCK_SIZE - file.size % BLOCK_SIZE;
    part = (xlagpu_span){rest.data, rest.size < room ? rest.size : room};
    rest = xlagpu_span_after(rest, part.size);
  }
  return file;
}

static xlagpu_span chunk_buffer(char method, xlagpu_span plain) {
  return method ? join(varint(plain.size), compress_with(method, plain)) : plain;
}

xlagpu_span riegeli(char method, const xlagpu_span *records, size_t count) {
  xlagpu_span file = add_chunk(XLAGPU_SPAN(""), 's', 0, XLAGPU_SPAN(""));
  for (size_t i = 0; i < count; i++) {
    xlagpu_span sizes = sized(chunk_buffer(method, varint(records[i].size)));
    xlagpu_span data = join(join(varint(method), sizes), chunk_buffer(method, records[i]));
    file = add_chunk(file, 1 << 8 | 'r', records[i].size, data);
  }
  return file;
}

xlagpu_span split_proto(char method, const char *type, const xlagpu_span *pieces, size_t count) {
  xlagpu_span *records = test_allocate((count + 1) * sizeof *records);
  records[0] = encode(text_of("1: '%s' %s", type, repeat("2 { 2 {} }", count)));
  memcpy(records + 1, pieces, count * sizeof *pieces);
  return riegeli(method, records, count + 1);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

__attribute__((destructor)) static void remove_root(void) {
  if (!strstr(root, "XXXXXX")) nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *folder_of(const test_file *files) {
  static int count;
  if (!count++) cr_assert(mkdtemp(root));
  const char *folder = text_of("%s/%d", root, count);
  cr_assert_eq(mkdir(folder, 0700), 0);
  for (; files && files->name; files++) {
    const char *path = text_of("%s/%s", folder, files->name);
    mkdir(text_of("%.*s", (int)(strrchr(path, '/') - path), path), 0700);
    FILE *file = fopen(path, "wb");
    cr_assert(file, "%s", path);
    fwrite(files->contents.data, 1, files->contents.size, file);
    cr_assert_eq(fclose(file), 0);
  }
  return folder;
}

xlagpu_span read_file(const char *path) {
  struct stat status;
  cr_assert_eq(stat(path, &status), 0, "%s", path);
  uint8_t *bytes = test_allocate(status.st_size);
  FILE *file = fopen(path, "rb");
  cr_assert_eq(fread(bytes, 1, status.st_size, file), (size_t)status.st_size);
  fclose(file);
  return (xlagpu_span){bytes, status.st_size};
}

xlagpu_span zip_of(bool deflated, const test_file *members) {
  const char *path = text_of("%s/archive", folder_of(NULL));
  zipFile archive = zipOpen64(path, APPEND_STATUS_CREATE);
  for (; members->name; members++) {
    zipOpenNewFileInZip64(archive, members->name, NULL, NULL, 0, NULL, 0, NULL,
                          deflated ? Z_DEFLATED : 0, deflated, true);
    zipWriteInFileInZip(archive, members->contents.data, members->contents.size);
    zipCloseFileInZip(archive);
  }
  cr_assert_eq(zipClose(archive, NULL), ZIP_OK);
  return read_file(path);
}
