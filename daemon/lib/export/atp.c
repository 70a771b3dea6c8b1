/*
 * Writes the .atp files of AMD's Radeon Compute Profiler and CodeXL. Library calls go in the "hsa" sections,
 * the only ones whose reader takes any name, and all other spans become performance markers. Each thread's
 * block starts with its number of lines, so a first walk counts them, and each section takes a further walk.
 */
#include <inttypes.h>

#include "daemon/lib/analysis/call_text.h"
#include "daemon/lib/capture/value_names.h"
#include "daemon/lib/export/exporter.h"
#include "daemon/lib/export/notes.h"
#include "ipc/call_plan.h"

/* Our ids start above those of HSA's own functions, for some of which a reader expects more fields. */
#define FIRST_API_ID 1000

typedef struct Counts {
    uint64_t n_calls, n_marker_lines;
} Counts;

typedef struct Atp Atp;
typedef void LineWriter(Atp *atp, const Span *span);

struct Atp {
    SpanSink sink;
    LineWriter *write_call; /* NULL in the section of markers. */
    const Tables *tables;
    Output *output;
    Counts *threads, all;
    bool has_callers;
    uint32_t thread; /* The thread whose block is being written. */
    GString *line;
};

/* Fields are split at white space. Readers do not decode numbered escapes, so `reserved` is kept short. */
static void append_escaped(GString *line, const char *text, const char *reserved, size_t width) {
    size_t start = line->len;
    for (; *text; text++)
        if (*text == ' ')
            g_string_append(line, "&nbsp;");
        else if (*text == '&')
            g_string_append(line, "&amp;");
        else if (g_ascii_iscntrl(*text) || strchr(reserved, *text))
            g_string_append_printf(line, "&#%d;", *text);
        else
            g_string_append_c(line, *text);
    if (line->len == start)
        g_string_append(line, "&nbsp;");
    if (width > 0)
        g_string_append_printf(line, "%*s", (int)(width - MIN(line->len - start, width - 1)), "");
}

static void append_field(GString *line, const char *text, size_t width) {
    append_escaped(line, text, "", width);
}

static const Site *site_of(const Atp *atp, const Span *span) {
    return tables_site(atp->tables, span->site);
}

/* The API section finds a name by the signs around it, and the other sections must spell it alike. */
static void append_call_name(Atp *atp, const Span *span, size_t width) {
    append_escaped(atp->line, site_of(atp, span)->name, "=()", width);
}

static void write_line(Atp *atp, const Span *span) {
    const Counts *counts = &atp->threads[span->thread];
    if (span->thread != atp->thread)
        output_printf(atp->output, "%" PRId64 "\n%" PRIu64 "\n",
                      tables_thread(atp->tables, span->thread)->tid,
                      span_is_call(atp->tables, span) ? counts->n_calls : counts->n_marker_lines);
    atp->thread = span->thread;
    g_string_append_c(atp->line, '\n');
    output_write(atp->output, atp->line->str, atp->line->len);
    g_string_truncate(atp->line, 0);
    atp->sink.stop = atp->output->failed;
}

static void count(SpanSink *sink, Span *span) {
    Atp *atp = (Atp *)sink;
    if (span_is_call(atp->tables, span)) {
        atp->threads[span->thread].n_calls++;
        atp->all.n_calls++;
        atp->has_callers = atp->has_callers || call_find(atp->tables, span, CALL_KEY_CALLER);
    } else {
        atp->threads[span->thread].n_marker_lines += 2;
        atp->all.n_marker_lines += 2;
    }
}

static void write_call(Atp *atp, const Span *span) {
    if (!call_is_void(atp->tables, span)) {
        call_append_result(atp->line, atp->tables, span, CALL_STYLE_ATP);
        g_string_append(atp->line, " = ");
    }
    append_call_name(atp, span, 0);
    call_append_arguments(g_string_append(atp->line, " ( "), atp->tables, span, CALL_STYLE_ATP);
    g_string_append(atp->line, " )");
    write_line(atp, span);
}

static int64_t unsigned_time(int64_t ns) {
    return MAX(ns, 0);
}

static void write_times(Atp *atp, const Span *span) {
    g_string_append_printf(atp->line, "%-4u ", FIRST_API_ID + tables_name_id(atp->tables, span->site));
    append_call_name(atp, span, 45);
    g_string_append_printf(atp->line, "%-21" PRId64 "%-21" PRId64, unsigned_time(span->begin_ns),
                           unsigned_time(span->end_ns));
    write_line(atp, span);
}

static void write_caller(Atp *atp, const Span *span) {
    const Arg *caller = call_find(atp->tables, span, CALL_KEY_CALLER);
    const Site *key = tables_site(atp->tables, caller ? caller->key : 0);
    CodePlace place;
    append_call_name(atp, span, 0);
    if (key_code_place(key, &place)) {
        g_string_append_printf(atp->line, "\t0x0+0x%" PRIX64, place.offset);
    } else if (g_str_has_prefix(key->detail, CALL_DETAIL_FRAME)) {
        /* A reader would take a name with a '+' for an address. */
        append_escaped(g_string_append_c(atp->line, '\t'), key->detail + strlen(CALL_DETAIL_FRAME), "+", 0);
        g_string_append_printf(atp->line, "\t%u\t", key->line);
        append_field(atp->line, key->file, 0);
    }
    write_line(atp, span);
}

static void write_marker_begin(Atp *atp, const Span *span) {
    const Site *site = site_of(atp, span);
    append_field(atp->line, "clBeginPerfMarker", 20);
    append_field(atp->line, site->name, 50);
    g_string_append_printf(atp->line, "%-20" PRId64 "   ", unsigned_time(span->begin_ns));
    append_field(atp->line,
                 site->category[0] && !g_str_equal(site->category, "default") ? site->category : "Default",
                 0);
    write_line(atp, span);
}

static void write_marker_end(Atp *atp, const Span *span) {
    g_string_append_printf(atp->line, "%-20s%-20" PRId64, "clEndPerfMarker", unsigned_time(span->end_ns));
    write_line(atp, span);
}

static void write_setting(Atp *atp, const char *key, const char *value) {
    g_autofree char *one_line = g_strdup(value ?: "");
    output_printf(atp->output, "%s=%s\n", key, g_strdelimit(one_line, "\r\n", ' '));
}

static void write_header(Atp *atp, const Export *export) {
    const Pb__About *about = tables_about(atp->tables);
    const Process *first = tables_process(atp->tables, 1);
    char **command = about->n_command > 0 ? about->command : first->command;
    size_t n_words = about->n_command > 0 ? about->n_command : first->n_command;
    g_autofree char *arguments = n_words > 0 ? export_join_words(command + 1, n_words - 1) : NULL;

    write_setting(atp, "TraceFileVersion", "3.2");
    write_setting(atp, "ProfilerVersion", TRACED_VERSION);
    write_setting(atp, "Application", n_words > 0 ? command[0] : first->name);
    write_setting(atp, "ApplicationArgs", arguments);
    write_setting(atp, "WorkingDirectory", export_meta(export, CALL_META_DIRECTORY));
    write_setting(atp, "UserTimer", "False");
    write_setting(atp, "OS Version", export_meta(export, CALL_META_SYSTEM) ?: "Linux");
    write_setting(atp, "DisplayName", about->session);
    write_setting(atp, "HSAExcludedAPIs", export_meta(export, CALL_META_EXCLUDED));
    /* RCP writes HSAExcludedAPIs but reads ExcludedAPIs, so the file has both. */
    write_setting(atp, "ExcludedAPIs", export_meta(export, CALL_META_EXCLUDED));
}

static void write_omissions(Atp *atp, const Export *export, uint64_t n_lost) {
    if (n_lost > 0)
        output_printf(atp->output, "LostEvents=%" PRIu64 "\n", n_lost);
    if (export_meta(export, META_STOPPED_EARLY))
        write_setting(atp, "StoppedEarly", export_meta(export, META_STOPPED_EARLY));
    for (NoteKind kind = 0; kind < N_NOTES; kind++) {
        g_autofree char *note = note_text(export, kind);
        if (note)
            write_setting(atp, kind == NOTE_MASKED ? "Masked" : "LeftOut", note);
    }
}

static void on_begin(SpanSink *sink, Span *span) {
    Atp *atp = (Atp *)sink;
    if (!atp->write_call && !span_is_call(atp->tables, span))
        write_marker_begin(atp, span);
}

static void on_end(SpanSink *sink, Span *span) {
    Atp *atp = (Atp *)sink;
    if (span_is_call(atp->tables, span) == (atp->write_call != NULL))
        (atp->write_call ?: write_marker_end)(atp, span);
}

static bool write_section(Atp *atp, Export *export, const char *title, LineWriter *writer, GError **error) {
    output_printf(atp->output, "=====%s Output=====\n", title);
    atp->sink = (SpanSink){ .begin = on_begin, .end = on_end, .by_thread = true };
    atp->write_call = writer;
    atp->thread = UINT32_MAX;
    return export_walk(export, &atp->sink, error);
}

static bool write_atp(Export *export, GError **error) {
    g_autofree Counts *threads = g_new0(Counts, tables_n_threads(export->tables));
    g_autoptr(GString) line = g_string_new(NULL);
    Atp atp = {
        { .end = count, .by_thread = true }, NULL, export->tables, export->output, threads, .line = line
    };
    if (!export_walk(export, &atp.sink, error))
        return false;
    if (atp.all.n_calls == 0 && atp.all.n_marker_lines == 0)
        return fail(error, "there is no call or span to put in an .atp file; record with --calls LIB");
    uint64_t n_lost = capture_summary(export->capture).n_lost;
    if (n_lost > 0)
        export_warn(export, "the capture lost events, and an .atp file cannot show where");

    write_header(&atp, export);
    write_omissions(&atp, export, n_lost);
    if (atp.all.n_calls > 0 && !(write_section(&atp, export, "hsa API Trace", write_call, error) &&
                                 write_section(&atp, export, "hsa Timestamp", write_times, error)))
        return false;
    if (atp.has_callers && !write_section(&atp, export, "hsa Stack Trace", write_caller, error))
        return false;
    return atp.all.n_marker_lines == 0 || write_section(&atp, export, "Perfmarker", NULL, error);
}

const Exporter exporter_atp = {
    .name = "atp",
    .write = write_atp,
};
