#include "loader/riegeli.h"

#include <brotli/decode.h>
#include <highwayhash/c_bindings.h>
#include <stdlib.h>
#include <zstd.h>

#include "loader/snappy_pieces.h"

enum {
  BLOCK_SIZE = 1 << 16,
  BLOCK_HEADER_SIZE = 24,
  CHUNK_HEADER_SIZE = 40,
  HASH_SIZE = 8,
  RECORD_LIMIT = 1 << 20,
  DISCARD_STEP = 16 << 20,
};

typedef struct reader {
  xlagpu_span file;
  size_t position, discarded;
  xlagpu_storage *storage;
  xlagpu_arena *arena;
  xlagpu_records *records;
} reader;

static xlagpu_error *cut_short(void) { return XLAGPU_DAMAGED("the file is cut short"); }

static xlagpu_error *malformed(void) { return XLAGPU_DAMAGED("a Riegeli chunk is malformed"); }

static xlagpu_error *verify(const uint8_t *stored_hash, const uint8_t *bytes, size_t size) {
  /* "Riegeli/records\n", twice. */
  static const HHKey key = {0x2f696c6567656952, 0x0a7364726f636572, 0x2f696c6567656952,
                            0x0a7364726f636572};
  uint64_t hash = HighwayHash64(key, (const char *)bytes, size);
  if (hash == xlagpu_little_endian(stored_hash, HASH_SIZE)) return NULL;
  return XLAGPU_DAMAGED("the file is damaged: a Riegeli checksum does not match");
}

/* Copies the next bytes, leaving out the header that starts each block. */
static xlagpu_error *read_bytes(reader *input, uint8_t *destination, size_t size) {
  while (size) {
    xlagpu_span rest = xlagpu_span_after(input->file, input->position), taken;
    size_t in_block = input->position % BLOCK_SIZE, room = BLOCK_SIZE - in_block;
    size_t count = !in_block ? BLOCK_HEADER_SIZE : size < room ? size : room;
    if (!xlagpu_span_take(&rest, count, &taken)) return cut_short();
    input->position += count;
    if (!in_block) {
      XLAGPU_RETURN_IF_ERROR(verify(taken.data, taken.data + HASH_SIZE, count - HASH_SIZE));
      continue;
    }
    destination = mempcpy(destination, taken.data, count);
    size -= count;
    if (input->position - input->discarded >= DISCARD_STEP) {
      xlagpu_span done = {input->file.data + input->discarded, input->position - input->discarded};
      xlagpu_storage_discard(input->storage, done);
      input->discarded = input->position;
    }
  }
  return NULL;
}

static bool consume_brotli(xlagpu_span packed, uint8_t *plain, size_t size) {
  BrotliDecoderState *decoder = BrotliDecoderCreateInstance(NULL, NULL, NULL);
  BrotliDecoderResult result = BROTLI_DECODER_RESULT_NEEDS_MORE_INPUT;
  while (decoder && packed.size && result == BROTLI_DECODER_RESULT_NEEDS_MORE_INPUT) {
    xlagpu_span piece = {packed.data, packed.size < DISCARD_STEP ? packed.size : DISCARD_STEP};
    xlagpu_span unread = piece;
    result =
        BrotliDecoderDecompressStream(decoder, &unread.size, &unread.data, &size, &plain, NULL);
    xlagpu_discard_pages(piece);
    packed = xlagpu_span_after(packed, piece.size);
  }
  BrotliDecoderDestroyInstance(decoder);
  return result == BROTLI_DECODER_RESULT_SUCCESS && !size;
}

/* `packed` lies in the chunk's own copy, which this may destroy. */
static xlagpu_error *decompress(xlagpu_storage *storage, uint8_t method, xlagpu_span packed,
                                xlagpu_span *out_plain) {
  uint64_t size = packed.size;
  if (method && !xlagpu_span_take_varint(&packed, &size)) return malformed();
  uint8_t *plain;
  XLAGPU_RETURN_IF_ERROR(xlagpu_storage_add(storage, size, &plain));

  bool done = true;
  switch (method) {
    case 0: memcpy(plain, packed.data, size); break;
    case 's': done = xlagpu_snappy_consume((uint8_t *)packed.data, packed.size, plain, size); break;
    case 'b': done = consume_brotli(packed, plain, size); break;
    case 'z': done = ZSTD_decompress(plain, size, packed.data, packed.size) == size; break;
    default:
      return xlagpu_error_create(XLAGPU_UNIMPLEMENTED, "unknown Riegeli compression %#x", method);
  }
  *out_plain = (xlagpu_span){plain, size};
  return done ? NULL : malformed();
}

/* simple chunk = compression, sized(record sizes), record values */
static xlagpu_error *add_records(reader *input, xlagpu_span data, uint64_t count) {
  xlagpu_records *records = input->records;
  if (count > RECORD_LIMIT - records->count) {
    return XLAGPU_PAST_LIMIT("the file is past the limit of %d Riegeli records", RECORD_LIMIT);
  }
  xlagpu_span method, sizes, values = {0};
  if (!xlagpu_span_take(&data, 1, &method) || !xlagpu_span_take_sized(&data, &sizes)) {
    return malformed();
  }
  XLAGPU_RETURN_IF_ERROR(decompress(input->storage, method.data[0], sizes, &sizes));
  XLAGPU_RETURN_IF_ERROR(decompress(input->storage, method.data[0], data, &values));
  for (uint64_t size; count; count--) {
    records->items =
        xlagpu_arena_grow(input->arena, records->items, records->count, sizeof *records->items);
    if (!records->items) return xlagpu_error_out_of_memory();
    if (!xlagpu_span_take_varint(&sizes, &size) ||
        !xlagpu_span_take(&values, size, &records->items[records->count++])) {
      return malformed();
    }
  }
  return sizes.size || values.size ? malformed() : NULL;
}

/* A chunk is padded to a byte for each record, and never ends in or just after a block header. */
static xlagpu_error *skip_padding(reader *input, size_t chunk_start, uint64_t record_count) {
  uint64_t end = chunk_start + record_count, in_block = end % BLOCK_SIZE;
  if (in_block && in_block <= BLOCK_HEADER_SIZE) end += BLOCK_HEADER_SIZE + 1 - in_block;
  if (end > input->file.size) return cut_short();
  if (end > input->position) input->position = end;
  return NULL;
}

/* header = header hash, data size, data hash, type (1), record count (7), decoded size */
static xlagpu_error *read_chunk(reader *input) {
  size_t start = input->position;
  uint8_t header[CHUNK_HEADER_SIZE] = {0};
  XLAGPU_RETURN_IF_ERROR(read_bytes(input, header, sizeof header));
  XLAGPU_RETURN_IF_ERROR(verify(header, header + HASH_SIZE, sizeof header - HASH_SIZE));
  uint64_t size = xlagpu_little_endian(header + 8, 8);
  uint64_t record_count = xlagpu_little_endian(header + 25, 7);
  if (size > input->file.size - input->position) return cut_short();
  if (record_count && header[24] != 'r') {
    return xlagpu_error_create(XLAGPU_UNIMPLEMENTED,
                               "Riegeli chunks of type %#x, which XLA does not write", header[24]);
  }
  uint8_t *data = xlagpu_allocate_bulk(size);
  if (!data) return xlagpu_error_out_of_memory();
  xlagpu_error *error = read_bytes(input, data, size);
  if (!error) error = verify(header + 16, data, size);
  if (!error && record_count) error = add_records(input, (xlagpu_span){data, size}, record_count);
  free(data);
  return error ? error : skip_padding(input, start, record_count);
}

xlagpu_error *xlagpu_riegeli_read(xlagpu_span file, xlagpu_storage *storage, xlagpu_arena *arena,
                                  xlagpu_records *out_records) {
  *out_records = (xlagpu_records){0};
  reader input = {.file = file, .storage = storage, .arena = arena, .records = out_records};
  while (input.position < file.size) XLAGPU_RETURN_IF_ERROR(read_chunk(&input));
  return NULL;
}
