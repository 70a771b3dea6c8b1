#include "daemon/lib/export/export.h"

#include "daemon/lib/export/fit.h"
#include "daemon/lib/export/stable_ids.h"

typedef struct Format {
    const char *name; /* also its extension */
    ExportFunction *write;
    const char *aliases[5];
} Format;

static const Format formats[] = {
    { "traced", export_traced },
    { "json", export_chrome_json, { "chrome" } },
    { "pftrace", export_perfetto, { "perfetto", "protobuf", "pb", "perfetto-trace" } },
    { "pprof", export_pprof },
    { "folded", export_folded },
    { "csv", export_csv },
    { "atp", export_atp },
    { "svg", export_svg },
    { "html", export_html, { "htm" } },
};

#define FORMAT_NAMES "traced, json, pftrace, pprof, folded, csv, atp, svg, html"

const Option export_options[] = {
    { "format", 0, OPTION_TEXT, offsetof(ExportOptions, format), "FORMAT", FORMAT_NAMES },
    { "gzip", 0, OPTION_FLAG, offsetof(ExportOptions, gzip), NULL, "compress, as a name ending in .gz does" },
    { "fit", 0, OPTION_SIZE, offsetof(ExportOptions, fit_bytes), "SIZE",
      "keep the longest spans that fit, such as in 100M" },
    { "stable-ids", 0, OPTION_FLAG, offsetof(ExportOptions, stable_ids), NULL,
      "number processes and threads from 1" },
    { NULL },
};

void export_options_clear(ExportOptions *options) {
    options_clear(export_options, options);
}

static const Format *find_format(const char *name) {
    for (size_t i = 0; name && i < G_N_ELEMENTS(formats); i++)
        if (formats[i].write &&
            (g_str_equal(formats[i].name, name) || g_strv_contains(formats[i].aliases, name)))
            return &formats[i];
    return NULL;
}

/* Returns the last extension of a file's name or a format's, in lower case, after noting a ".gz". */
static char *read_extension(const char *text, bool *gzip) {
    g_autofree char *name = g_ascii_strdown(text, -1);
    if (g_str_has_suffix(name, ".gz")) {
        *gzip = true;
        name[strlen(name) - strlen(".gz")] = '\0';
    }
    const char *dot = strrchr(name, '.');
    return g_strdup(dot ? dot + 1 : name);
}

bool export_options_resolve(ExportOptions *options, const char *path, GError **error) {
    g_autofree char *of_path = read_extension(path ?: "", &options->gzip);
    g_autofree char *chosen = options->format ? read_extension(options->format, &options->gzip) : NULL;
    const Format *format = find_format(chosen ?: of_path);
    if (!format && chosen)
        return fail_usage(error, "unknown format '%s'; the formats are " FORMAT_NAMES, options->format);
    if (!format)
        return fail_usage(error,
                          "cannot tell a format from '%s'; give --format, or an extension: " FORMAT_NAMES,
                          path ?: "");

    options->gzip |= format->write == export_pprof; /* pprof's own definition asks for it */
    g_free(options->format);
    options->format = g_strdup(format->name);
    return true;
}

bool export_walk(Export *export, SpanSink *sink, GError **error) {
    return query_walk(export->query, export->capture, sink, error);
}

bool export_run(Capture *capture, const Query *query, const ExportOptions *options, int fd, const char *label,
                GPtrArray *remarks, GError **error) {
    const Format *format = find_format(options->format);
    if (!format)
        return fail_usage(error, "unknown format '%s'; the formats are " FORMAT_NAMES, options->format ?: "");

    g_autoptr(Output) output = output_new(fd, options->gzip, label);
    g_autoptr(Tables) renumbered =
        options->stable_ids ? tables_with_stable_ids(capture_tables(capture)) : NULL;
    Query narrowed = *query;
    Export export = { capture, renumbered ?: capture_tables(capture), &narrowed, output, remarks };
    if (options->fit_bytes && !fit_query(&export, format->write, options, &narrowed, error))
        return false;
    return format->write(&export, error) && output_finish(output, error);
}
