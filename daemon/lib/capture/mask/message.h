/* Masks credentials in protobuf messages: the rows of a capture's tables, and the daemon's replies. */
#pragma once

#include <protobuf-c/protobuf-c.h>

/* Masks every text of an unpacked message in place, at any depth,
 * so a new field is masked without a change. */
void mask_message(ProtobufCMessage *message);
