/* A run of bytes that something else owns, and reading from its front. */
#ifndef XLAGPU_BASE_SPAN_H
#define XLAGPU_BASE_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct xlagpu_span {
  const uint8_t *data;
  size_t size;
} xlagpu_span;

/* For string literals, which may hold NULs. */
#define XLAGPU_SPAN(literal) ((xlagpu_span){(const uint8_t *)(literal), sizeof(literal) - 1})

static inline xlagpu_span xlagpu_span_of(const char *text) {
  return (xlagpu_span){(const uint8_t *)text, strlen(text)};
}

static inline bool xlagpu_span_starts_with(xlagpu_span span, xlagpu_span prefix) {
  return span.size >= prefix.size && (!prefix.size || !memcmp(span.data, prefix.data, prefix.size));
}

static inline bool xlagpu_span_equals(xlagpu_span left, xlagpu_span right) {
  return left.size == right.size && xlagpu_span_starts_with(left, right);
}

static inline bool xlagpu_span_ends_with(xlagpu_span span, xlagpu_span suffix) {
  return span.size >= suffix.size &&
         (!suffix.size || !memcmp(span.data + span.size - suffix.size, suffix.data, suffix.size));
}

/* Where `part` first occurs, or NULL. */
const uint8_t *xlagpu_span_find(xlagpu_span span, xlagpu_span part);

/* There must be `count` bytes to leave out. */
static inline xlagpu_span xlagpu_span_after(xlagpu_span span, size_t count) {
  return count ? (xlagpu_span){span.data + count, span.size - count} : span;
}

xlagpu_span xlagpu_span_without_prefix(xlagpu_span span, xlagpu_span prefix);

#define XLAGPU_SPAN_IS(span, literal) xlagpu_span_equals(span, XLAGPU_SPAN(literal))
#define XLAGPU_BYTE_ORDER_MARK XLAGPU_SPAN("\xef\xbb\xbf")

/* Whether `word` is one of those in `list`, which spaces separate. */
bool xlagpu_is_among(xlagpu_span word, const char *list);

/* The decimal number at the start of `text`, or 0. */
uint64_t xlagpu_span_number(xlagpu_span text);

/* The `take` functions return false if `rest` is too short. */
static inline bool xlagpu_span_take(xlagpu_span *rest, uint64_t size, xlagpu_span *out_taken) {
  if (size > rest->size) return false;
  *out_taken = (xlagpu_span){rest->data, size};
  *rest = xlagpu_span_after(*rest, size);
  return true;
}

/* Takes up to the next `separator`, which is dropped, or else all that is left. */
static inline bool xlagpu_span_take_until(xlagpu_span *rest, char separator,
                                          xlagpu_span *out_taken) {
  if (!rest->size) return false;
  const uint8_t *end = memchr(rest->data, separator, rest->size);
  *out_taken = (xlagpu_span){rest->data, end ? (size_t)(end - rest->data) : rest->size};
  *rest = xlagpu_span_after(*rest, out_taken->size + (end != NULL));
  return true;
}

static inline uint64_t xlagpu_little_endian(const uint8_t *bytes, size_t size) {
  uint64_t value = 0;
  while (size--) value = value << 8 | bytes[size];
  return value;
}

static inline bool xlagpu_span_take_varint(xlagpu_span *rest, uint64_t *out_value) {
  uint64_t value = 0;
  for (size_t i = 0; i < rest->size && i < 10; i++) {
    value |= (uint64_t)(rest->data[i] & 0x7f) << (7 * i);
    if (rest->data[i] < 0x80) {
      *rest = xlagpu_span_after(*rest, i + 1);
      *out_value = value;
      return true;
    }
  }
  return false;
}

/* A varint, then that many bytes. */
static inline bool xlagpu_span_take_sized(xlagpu_span *rest, xlagpu_span *out_taken) {
  uint64_t size;
  return xlagpu_span_take_varint(rest, &size) && xlagpu_span_take(rest, size, out_taken);
}

#endif
