/* JSON text that strict parsers and Perfetto's both accept, for paths too hot for a generator's state. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "daemon/lib/capture/chunk.h"

/* With its quotes. Bytes that are not UTF-8 become U+FFFD. */
void json_append_string(GString *text, const char *bytes, size_t size);
/* What JSON has no number for becomes a string: pointers, bytes, NaN, infinities and integers beyond int64.
 */
void json_append_value(GString *text, const Value *value);
/* A string such as "0x1f". */
void json_append_id(GString *text, uint64_t id);
/* A table's row as an object, without the fields that hold ids of rows. 64-bit numbers become strings. */
void json_append_row(GString *text, const ProtobufCMessage *row);
/* The reverse, to be freed with protobuf_c_message_free_unpacked(). Fields that do not fit are left out. */
void *json_parse_row(const ProtobufCMessageDescriptor *type, const char *text, size_t size);

bool json_is_valid(const char *text, size_t size);
/* Two hexadecimal digits a byte, without quotes. */
void append_hex(GString *text, const char *bytes, size_t size);
