#include "daemon/lib/export/exporter.h"

bool export_walk(Export *export, SpanSink *sink, GError **error) {
    if (!export->waits)
        return query_walk(export->query, export->capture, sink, error);
    wait_stacks_walk(export->waits, sink);
    return true;
}

void export_warn(Export *export, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (export->warnings)
        g_ptr_array_add(export->warnings, g_strdup_vprintf(format, args));
    va_end(args);
}

char *export_join_words(char *const *words, size_t n_words) {
    GString *line = g_string_new(NULL);
    for (size_t i = 0; i < n_words; i++)
        g_string_append_printf(line, "%s%s", i > 0 ? " " : "", words[i]);
    return g_string_free(line, false);
}

const char *export_meta(const Export *export, const char *key) {
    const GPtrArray *rows = tables_meta(export->tables);
    for (guint i = 0; i < rows->len; i++)
        if (g_str_equal(((const Pb__Meta *)rows->pdata[i])->key, key))
            return ((const Pb__Meta *)rows->pdata[i])->value;
    return NULL;
}
