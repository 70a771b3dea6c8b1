#include "daemon/lib/otlp/attributes.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/lib/export/wire.h"

/* These are field numbers of opentelemetry/proto/common/v1/common.proto. */
enum {
    PAIR_KEY = 1,
    PAIR_VALUE = 2,

    ANY_STRING = 1,
    ANY_BOOL = 2,
    ANY_INT = 3,
    ANY_DOUBLE = 4,
    ANY_ARRAY = 5,
    ANY_BYTES = 7,

    ARRAY_ELEMENT = 1,
};

void otlp_append_text(GString *out, unsigned field, const char *text, size_t size) {
    if (G_LIKELY(g_utf8_validate_len(text, size, NULL))) {
        wire_append_bytes(out, field, text, size);
        return;
    }
    g_autofree char *valid = g_utf8_make_valid(text, (gssize)size);
    wire_append_bytes(out, field, valid, strlen(valid));
}

static void append_any(GString *out, unsigned field, const Value *value) {
    size_t start = wire_open(out, field);
    char digits[24];
    if (value->type == VALUE_BOOL)
        wire_append_number(out, ANY_BOOL, value->natural != 0);
    else if (value->type == VALUE_DOUBLE)
        wire_append_double(out, ANY_DOUBLE, value->real);
    else if (value->type == VALUE_INT || (value->type == VALUE_UINT && value->natural <= INT64_MAX))
        wire_append_number(out, ANY_INT, value->natural);
    else if (value->type == VALUE_UINT)
        wire_append_bytes(out, ANY_STRING, digits, sprintf(digits, "%" PRIu64, value->natural));
    else if (value->type == VALUE_POINTER)
        wire_append_bytes(out, ANY_STRING, digits, sprintf(digits, "0x%" PRIx64, value->natural));
    else if (value->type == VALUE_STRING || value->type == VALUE_JSON)
        otlp_append_text(out, ANY_STRING, value->bytes, value->size);
    else
        wire_append_bytes(out, ANY_BYTES, value->bytes, value->size);
    wire_close(out, start);
}

void otlp_add_value(GString *out, unsigned field, const char *key, const Value *value) {
    size_t start = wire_open(out, field);
    otlp_append_text(out, PAIR_KEY, key, strlen(key));
    append_any(out, PAIR_VALUE, value);
    wire_close(out, start);
}

void otlp_add_text(GString *out, unsigned field, const char *key, const char *text) {
    if (text && *text)
        otlp_add_value(out, field, key, &(Value){ VALUE_STRING, strlen(text), .bytes = text });
}

static void add_array(GString *out, unsigned field, const char *key, const Arg *args, const uint32_t *names,
                      uint32_t n_args) {
    size_t pair = wire_open(out, field);
    otlp_append_text(out, PAIR_KEY, key, strlen(key));
    size_t value = wire_open(out, PAIR_VALUE), array = wire_open(out, ANY_ARRAY);
    for (uint32_t i = 0; i < n_args; i++)
        if (names[i] == names[0])
            append_any(out, ARRAY_ELEMENT, &args[i].value);
    wire_close(out, array);
    wire_close(out, value);
    wire_close(out, pair);
}

static bool holds(const uint32_t *names, uint32_t n_names, uint32_t name) {
    for (uint32_t i = 0; i < n_names; i++)
        if (names[i] == name)
            return true;
    return false;
}

uint32_t otlp_add_args(GString *out, unsigned field, const Tables *tables, const Arg *args, uint32_t n_args) {
    uint32_t names[OTLP_MAX_ITEMS], n = MIN(n_args, OTLP_MAX_ITEMS);
    for (uint32_t i = 0; i < n; i++)
        names[i] = tables_name_id(tables, args[i].key);
    for (uint32_t i = 0; i < n; i++) {
        if (holds(names, i, names[i]))
            continue;
        const char *key = tables_site(tables, args[i].key)->name;
        if (holds(names + i + 1, n - i - 1, names[i]))
            add_array(out, field, key, args + i, names + i, n - i);
        else
            otlp_add_value(out, field, key, &args[i].value);
    }
    return n_args - n;
}
