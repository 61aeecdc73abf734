/* Protocol buffers: reading the wire format, and decoding with protobuf-c within bounds. */
#ifndef XLAGPU_LOADER_MESSAGE_H
#define XLAGPU_LOADER_MESSAGE_H

#include <protobuf-c/protobuf-c.h>

#include "base/span.h"
#include "loader/failure.h"

typedef struct xlagpu_field {
  uint32_t number;
  ProtobufCWireType wire_type;
  xlagpu_span value; /* Without its length, if it has one. */
} xlagpu_field;

/* False at the end, and at a malformed field, where `rest` is left as it was. */
bool xlagpu_field_take(xlagpu_span *rest, xlagpu_field *out_field);

/* A message may come in pieces. */
typedef struct xlagpu_piece {
  uint32_t field; /* The field whose value the bytes are, or 0 if they are encoded fields. */
  xlagpu_span bytes;
} xlagpu_piece;

/* Decodes into `arena`; `out_message` points to a pointer to the generated struct. Unknown and
 * unsupported fields go to `refusals`, or are skipped if that is NULL. The `bytes` fields of the
 * result refer to the input: read them with xlagpu_bytes. */
XLAGPU_CHECKED xlagpu_error *xlagpu_message_decode_pieces(const ProtobufCMessageDescriptor *type,
                                                          const xlagpu_piece *pieces, size_t count,
                                                          xlagpu_refusals *refusals,
                                                          xlagpu_arena *arena, void *out_message);
XLAGPU_CHECKED xlagpu_error *xlagpu_message_decode(const ProtobufCMessageDescriptor *type,
                                                   xlagpu_span bytes, xlagpu_refusals *refusals,
                                                   xlagpu_arena *arena, void *out_message);

/* Empty if the field is absent. */
xlagpu_span xlagpu_bytes(ProtobufCBinaryData field);

#endif
