/* Exports: the table of formats, and the one entry point that tracedctl and the daemon share. */
#pragma once

#include "daemon/lib/export/output.h"
#include "daemon/lib/spans/query.h"

typedef struct ExportOptions {
    char *format;
    bool gzip;
    bool stable_ids;
    uint64_t fit_bytes;
} ExportOptions;

extern const Option export_options[];
void export_options_clear(ExportOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ExportOptions, export_options_clear)

/* What a format is given. */
typedef struct Export {
    Capture *capture;
    const Tables *tables; /* the capture's, with pids and tids renumbered under --stable-ids */
    const Query *query;
    Output *output;
    GPtrArray *remarks; /* takes one line each (char *) that the user should read */
} Export;

/* Streams the chosen spans into the sink. A format may walk more than once. */
bool export_walk(Export *export, SpanSink *sink, GError **error);

typedef bool ExportFunction(Export *export, GError **error);
ExportFunction export_traced, export_chrome_json, export_perfetto, export_pprof, export_folded, export_csv,
    export_atp, export_svg, export_html;

/* Fills in the format and gzip from a file's name, where the options leave them open. */
bool export_options_resolve(ExportOptions *options, const char *path, GError **error);
/* Adds to `remarks` one line each (char *) that the user should read, such as what --fit left out. */
bool export_run(Capture *capture, const Query *query, const ExportOptions *options, int fd, const char *label,
                GPtrArray *remarks, GError **error);
