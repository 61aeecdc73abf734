#include "loader/compression.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
  FIRST_STEP = 1 << 16,
  LARGEST_STEP = 1 << 26,
  COMPILE_TIME_SIZE = 4,
  ZLIB_OR_GZIP = 32 + 15
};

typedef struct decoder {
  ZSTD_DStream *zstd; /* NULL for zlib. */
  z_stream zlib;
  xlagpu_span rest;
  bool ended;
} decoder;

/* Decodes what it can into `output`, and returns false on damage. */
static bool advance(decoder *stream, ZSTD_outBuffer *output) {
  ZSTD_inBuffer input = {stream->rest.data, stream->rest.size, 0};
  size_t start = output->pos;
  bool sound;
  if (stream->zstd) {
    size_t result = ZSTD_decompressStream(stream->zstd, output, &input);
    sound = !ZSTD_isError(result);
    stream->ended = !result && input.pos == input.size;
  } else {
    z_stream *zlib = &stream->zlib;
    zlib->next_in = input.src;
    zlib->avail_in = input.size < LARGEST_STEP ? input.size : LARGEST_STEP;
    zlib->next_out = (uint8_t *)output->dst + start;
    zlib->avail_out = output->size - start;
    int result = inflate(zlib, Z_NO_FLUSH);
    input.pos = zlib->next_in - stream->rest.data;
    output->pos = output->size - zlib->avail_out;
    stream->ended = result == Z_STREAM_END;
    sound = stream->ended || result == Z_OK;
  }
  stream->rest = xlagpu_span_after(stream->rest, input.pos);
  return sound && (stream->ended || input.pos || output->pos > start);
}

/* The time is in seconds and big-endian, so it starts with a zero, as no executable does. */
static xlagpu_span payload_of(const ZSTD_outBuffer *output) {
  xlagpu_span plain = {output->dst, output->pos};
  bool has_time = plain.size >= COMPILE_TIME_SIZE && !plain.data[0];
  return xlagpu_span_after(plain, has_time ? COMPILE_TIME_SIZE : 0);
}

static xlagpu_error *drain(decoder *stream, uint64_t stated_size, xlagpu_storage *storage,
                           xlagpu_span *out_payload) {
  uint8_t *bytes;
  XLAGPU_RETURN_IF_ERROR(xlagpu_storage_add(storage, FIRST_STEP, &bytes));
  ZSTD_outBuffer output = {bytes, FIRST_STEP, 0};
  while (!stream->ended) {
    if (output.pos == output.size) {
      xlagpu_span head = payload_of(&output);
      if (output.size == FIRST_STEP && !xlagpu_could_begin_executable(head)) {
        return xlagpu_explain_other(head);
      }
      uint64_t step = output.size < LARGEST_STEP ? output.size : LARGEST_STEP;
      if (stated_size > output.size) step = stated_size - output.size;
      XLAGPU_RETURN_IF_ERROR(xlagpu_storage_extend(storage, step, &bytes));
      output = (ZSTD_outBuffer){bytes, output.size + step, output.pos};
    }
    if (!advance(stream, &output)) {
      return XLAGPU_DAMAGED("the compressed data is cut short or damaged");
    }
  }
  *out_payload = payload_of(&output);
  return NULL;
}

xlagpu_error *xlagpu_decompress(xlagpu_format format, xlagpu_span packed, xlagpu_storage *storage,
                                xlagpu_span *out_payload) {
  decoder stream = {.rest = packed};
  uint64_t stated_size = 0;
  if (format == XLAGPU_FORMAT_ZSTD) {
    stream.zstd = ZSTD_createDStream();
    if (!stream.zstd) return xlagpu_error_out_of_memory();
    stated_size = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (stated_size >= ZSTD_CONTENTSIZE_ERROR) stated_size = 0;
  } else if (inflateInit2(&stream.zlib, ZLIB_OR_GZIP) != Z_OK) {
    return xlagpu_error_out_of_memory();
  }
  xlagpu_error *error = drain(&stream, stated_size, storage, out_payload);
  if (stream.zstd) {
    ZSTD_freeDStream(stream.zstd);
  } else {
    inflateEnd(&stream.zlib);
  }
  xlagpu_storage_discard(storage, packed);
  return error;
}
