/*
 * Reads protobuf's wire format. A trace holds hundreds of kinds of message, of which few matter here, so the
 * importer takes fields by their numbers and needs no schema.
 */
#pragma once

#include "daemon/lib/base/varint.h"

typedef struct WireMessage {
    const uint8_t *at, *end; /* `at` is NULL for a message that is absent. */
} WireMessage;

typedef enum WireType {
    WIRE_TYPE_VARINT = 0,
    WIRE_TYPE_FIXED64 = 1,
    WIRE_TYPE_SIZED = 2,
    WIRE_TYPE_FIXED32 = 5,
} WireType;

/* A number has no bytes and bytes have no value, so a field of an unexpected type reads as empty. */
typedef struct WireField {
    uint64_t number;
    WireType type;
    uint64_t value;
    WireMessage bytes;
} WireField;

static inline size_t message_size(WireMessage message) {
    return message.at ? message.end - message.at : 0;
}

static inline bool message_take(WireMessage *message, void *ret, size_t size) {
    if (message_size(*message) < size)
        return false;
    memcpy(ret, message->at, size);
    message->at += size;
    return true;
}

static inline bool message_take_value(WireMessage *rest, WireField *field) {
    uint64_t size;
    if (field->type == WIRE_TYPE_VARINT)
        return varint_get(&rest->at, rest->end, &field->value);
    if (field->type == WIRE_TYPE_FIXED64 || field->type == WIRE_TYPE_FIXED32)
        return message_take(rest, &field->value, field->type == WIRE_TYPE_FIXED64 ? 8 : 4);
    if (field->type != WIRE_TYPE_SIZED || !varint_get(&rest->at, rest->end, &size) ||
        size > message_size(*rest))
        return false;
    field->bytes = (WireMessage){ rest->at, rest->at + size };
    rest->at += size;
    return true;
}

/* Returns false at the end, and at a malformed field, which it leaves in the message. */
static inline bool message_next(WireMessage *message, WireField *ret) {
    WireMessage rest = *message;
    uint64_t tag;
    if (rest.at == rest.end || !varint_get(&rest.at, rest.end, &tag) || tag >> 3 == 0)
        return false;
    *ret = (WireField){ tag >> 3, tag & 7 };
    if (!message_take_value(&rest, ret))
        return false;
    *message = rest;
    return true;
}

/* Returns the last field of this number. Its `number` is 0 if there is none. */
static inline WireField message_find(WireMessage message, uint64_t number) {
    WireField found = { 0 };
    for (WireField field; message_next(&message, &field);)
        if (field.number == number)
            found = field;
    return found;
}

static inline char *message_text(WireMessage bytes) {
    return g_utf8_make_valid(bytes.at ? (const char *)bytes.at : "", (gssize)message_size(bytes));
}

/* Takes one element of a repeated number, which may be packed. `type` is that of the elements. */
static inline bool field_next_element(WireField *field, WireType type, uint64_t *ret) {
    WireField element = { .type = type, .value = field->value };
    if (field->type == WIRE_TYPE_SIZED && !message_take_value(&field->bytes, &element))
        return false;
    field->type = WIRE_TYPE_SIZED;
    *ret = element.value;
    return true;
}
