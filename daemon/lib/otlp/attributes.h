/* OTLP's attributes: KeyValue messages, appended to `out` as the field `field` of the enclosing message. */
#pragma once

#include "daemon/lib/spans/span.h"

/* OpenTelemetry's SDKs keep this many attributes, and this many events, of a span. */
#define OTLP_MAX_ITEMS 128

/* Appends a string field. Bytes that are not UTF-8 become U+FFFD, or a receiver could refuse the request. */
void otlp_append_text(GString *out, unsigned field, const char *text, size_t size);

/* An empty text adds nothing. */
void otlp_add_text(GString *out, unsigned field, const char *key, const char *text);
void otlp_add_value(GString *out, unsigned field, const char *key, const Value *value);
/* Keys must be unique, so a repeated key gets an array. Returns how many arguments were left out. */
uint32_t otlp_add_args(GString *out, unsigned field, const Tables *tables, const Arg *args, uint32_t n_args);

static inline void otlp_add_integer(GString *out, unsigned field, const char *key, int64_t integer) {
    otlp_add_value(out, field, key, &(Value){ VALUE_INT, .integer = integer });
}

static inline void otlp_add_flag(GString *out, unsigned field, const char *key) {
    otlp_add_value(out, field, key, &(Value){ VALUE_BOOL, .natural = true });
}
