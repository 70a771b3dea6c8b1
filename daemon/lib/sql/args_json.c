/*
 * This folder shows a capture as tables (schema.h), for `tracedctl query` and for Parquet. This file fills
 * the column of arguments.
 */
#include "daemon/lib/sql/args_json.h"

#include "daemon/lib/json/json_text.h"

#define MAX_ARGS_ON_STACK 16

typedef struct NamedValue {
    const char *key;
    const Value *value;
} NamedValue;

/* The values lie in one array, so their addresses keep those of one key in their order. */
static int compare_keys(const void *first, const void *second) {
    const NamedValue *a = first, *b = second;
    return strcmp(a->key, b->key) ?: (a->value > b->value) - (a->value < b->value);
}

void args_append_json(GString *text, const Tables *tables, const Arg *args, uint32_t n_args) {
    NamedValue few[MAX_ARGS_ON_STACK];
    g_autofree NamedValue *many = n_args > MAX_ARGS_ON_STACK ? g_new(NamedValue, n_args) : NULL;
    NamedValue *sorted = many ?: few;
    bool is_sorted = true;
    for (uint32_t i = 0; i < n_args; i++) {
        sorted[i] = (NamedValue){ tables_site(tables, args[i].key)->name, &args[i].value };
        is_sorted = is_sorted && (i == 0 || compare_keys(&sorted[i - 1], &sorted[i]) < 0);
    }
    if (!is_sorted)
        qsort(sorted, n_args, sizeof(*sorted), compare_keys);

    g_string_append_c(text, '{');
    bool is_first = true;
    for (uint32_t i = 0; i < n_args; i++) {
        bool is_last = i + 1 == n_args || !g_str_equal(sorted[i].key, sorted[i + 1].key);
        if (i > 0)
            g_string_append_c(text, ',');
        if (is_first) {
            json_append_string(text, sorted[i].key, strlen(sorted[i].key));
            g_string_append_c(text, ':');
        }
        if (is_first && !is_last)
            g_string_append_c(text, '[');
        json_append_value(text, sorted[i].value);
        if (is_last && !is_first)
            g_string_append_c(text, ']');
        is_first = is_last;
    }
    g_string_append_c(text, '}');
}
