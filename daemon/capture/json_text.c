#include "daemon/capture/json_text.h"

#include <inttypes.h>
#include <math.h>
#include <yajl/yajl_parse.h>

/* Perfetto's parser overflows on more digits after the point. */
#define MAX_FRACTION_DIGITS 18

void append_hex(GString *text, const char *bytes, size_t size) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        g_string_append_c(text, digits[(uint8_t)bytes[i] >> 4]);
        g_string_append_c(text, digits[bytes[i] & 15]);
    }
}

/* Returns the number of bytes that it took. */
static size_t append_special(GString *text, const char *at, size_t left) {
    if ((uint8_t)*at >= 0x80) {
        bool valid = g_unichar_validate(g_utf8_get_char_validated(at, (gssize)left));
        size_t size = valid ? g_utf8_next_char(at) - at : 1;
        g_string_append_len(text, valid ? at : "\uFFFD", valid ? (gssize)size : -1);
        return size;
    }
    if (*at == '"' || *at == '\\' || *at == '\n') {
        g_string_append_c(text, '\\');
        g_string_append_c(text, *at == '\n' ? 'n' : *at);
    } else {
        g_string_append(text, "\\u00");
        append_hex(text, at, 1);
    }
    return 1;
}

void json_append_string(GString *text, const char *bytes, size_t size) {
    g_string_append_c(text, '"');
    for (size_t i = 0; i < size;) {
        uint8_t byte = bytes[i];
        if (byte < ' ' || byte >= 0x80 || byte == '"' || byte == '\\') {
            i += append_special(text, bytes + i, size - i);
        } else {
            g_string_append_c(text, (char)byte);
            i++;
        }
    }
    g_string_append_c(text, '"');
}

static void append_integer(GString *text, int64_t value) {
    char digits[24], *end = digits + sizeof(digits), *at = end;
    uint64_t left = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--at = (char)('0' + left % 10);
    while (left /= 10);
    if (value < 0)
        *--at = '-';
    g_string_append_len(text, at, end - at);
}

/* Reads back as the same double, and never as an integer. */
static void append_real(GString *text, double value) {
    if (!isfinite(value)) {
        g_string_append(text, isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
        return;
    }
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    if (g_ascii_strtod(g_ascii_formatd(digits, sizeof(digits), "%.15g", value), NULL) != value)
        g_ascii_formatd(digits, sizeof(digits), "%.17g", value);
    const char *point = strchr(digits, '.');
    if (point && strcspn(point + 1, "e") > MAX_FRACTION_DIGITS)
        g_ascii_formatd(digits, sizeof(digits), "%.16e", value);
    g_string_append(text, digits);
    if (!strpbrk(digits, ".e"))
        g_string_append(text, ".0");
}

bool json_is_valid(const char *text, size_t size) {
    if (!g_utf8_validate_len(text, size, NULL))
        return false;
    yajl_handle parser = yajl_alloc(NULL, NULL, NULL);
    bool valid = yajl_parse(parser, (const uint8_t *)text, size) == yajl_status_ok &&
                 yajl_complete_parse(parser) == yajl_status_ok;
    yajl_free(parser);
    return valid;
}

void json_append_value(GString *text, const Value *value) {
    if (value->type == VALUE_BOOL) {
        g_string_append(text, value->natural ? "true" : "false");
    } else if (value->type == VALUE_INT || (value->type == VALUE_UINT && value->natural <= INT64_MAX)) {
        append_integer(text, value->integer);
    } else if (value->type == VALUE_UINT) {
        g_string_append_printf(text, "\"%" PRIu64 "\"", value->natural);
    } else if (value->type == VALUE_POINTER) {
        g_string_append_printf(text, "\"0x%" PRIx64 "\"", value->natural);
    } else if (value->type == VALUE_DOUBLE) {
        append_real(text, value->real);
    } else if (value->type == VALUE_BYTES) {
        g_string_append_c(text, '"');
        append_hex(text, value->bytes, value->size);
        g_string_append_c(text, '"');
    } else if (value->type == VALUE_JSON && json_is_valid(value->bytes, value->size)) {
        g_string_append_len(text, value->bytes, value->size);
    } else {
        json_append_string(text, value->bytes, value->size);
    }
}
