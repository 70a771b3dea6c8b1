/* Packs keys and values end to end, so that they outlive the bytes they point to or pass through a Sorter. */
#pragma once

#include "daemon/lib/capture/chunk_args.h"

static inline void args_pack(GString *packed, uint32_t key, const Value *value) {
    bool has_bytes = value->type >= VALUE_STRING;
    size_t start = packed->len, size = has_bytes ? value->size : 0;
    if (start + 2 * VARINT_MAX_SIZE + size >= packed->allocated_len)
        g_string_set_size(packed, start + 2 * VARINT_MAX_SIZE + size);

    /* This writes into the string itself, as two calls of GLib would take longer than all the rest. */
    uint8_t *at = varint_put((uint8_t *)packed->str + start, (uint64_t)key << 3 | value->type);
    at = varint_put(at, has_bytes ? value->size : value->natural);
    at = arg_bytes_copy(at, (const uint8_t *)value->bytes, size);
    *at = '\0';
    packed->len = (char *)at - packed->str;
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
