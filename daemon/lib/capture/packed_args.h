/* Packs keys and values end to end, so that they outlive the bytes they point to or pass through a Sorter. */
#pragma once

#include "daemon/lib/base/varint.h"
#include "daemon/lib/capture/chunk.h"

static inline void args_pack(GString *packed, uint32_t key, const Value *value) {
    bool has_bytes = value->type >= VALUE_STRING;
    uint8_t head[3 * VARINT_MAX_SIZE], *at = varint_put(head, (uint64_t)key << 3 | value->type);
    at = varint_put(at, has_bytes ? value->size : value->natural);
    g_string_append_len(packed, (const char *)head, at - head);
    if (has_bytes)
        g_string_append_len(packed, value->bytes, value->size);
}

/* Returns false at the end. Trusts the bytes, which this process packed. */
static inline bool args_unpack(const uint8_t **at, const uint8_t *end, uint32_t *ret_key, Value *ret_value) {
    uint64_t head, number;
    if (!varint_get(at, end, &head) || !varint_get(at, end, &number))
        return false;
    *ret_key = head >> 3;
    *ret_value = (Value){ .type = head & 7, .natural = number };
    if (ret_value->type >= VALUE_STRING) {
        ret_value->size = number;
        ret_value->bytes = (const char *)*at;
        *at += number;
    }
    return true;
}
