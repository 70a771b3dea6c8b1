/*
 * Writes CSV as in RFC 4180, with a row for each span in the order of their ends. Text is always quoted, and
 * an unknown value is an empty field.
 */
#include "daemon/lib/capture/wall_clock.h"
#include "daemon/lib/export/stacks.h"
#include "daemon/lib/json/json_text.h"

#define HEADER                                                                                               \
    "host,pid,process,tid,thread,name,category,start_ns,start_unix_ns,duration_ns,self_ns,depth,span_id,"    \
    "parent_id,async,incomplete,running_ns,preempted_ns,blocked_ns,args\n"

typedef struct Csv {
    SpanSink sink;
    Export *export;
    GString *row, *args;
    char **thread_fields, **site_fields; /* The formatted fields by id, made at first use. */
    int64_t n_begun;
    Totals totals;
} Csv;

/*
 * A spreadsheet runs a field that starts like a formula, quoted or not, unless an apostrophe comes first.
 * Text that starts with an apostrophe gets another, so that a reader can always drop a leading apostrophe.
 */
static void append_text(GString *row, const char *text) {
    g_string_append(row, *text && strchr("=+-@\t\r'", *text) ? "\"'" : "\"");
    for (; *text; text++) {
        if (*text == '"')
            g_string_append_c(row, '"');
        g_string_append_c(row, *text);
    }
    g_string_append(row, "\",");
}

static void append_number(GString *row, bool known, int64_t number) {
    if (known)
        json_append_value(row, &(Value){ VALUE_INT, .integer = number });
    g_string_append_c(row, ',');
}

static const char *thread_fields(Csv *csv, uint32_t id) {
    const Tables *tables = csv->export->tables;
    char **fields = &csv->thread_fields[id < tables_n_threads(tables) ? id : 0];
    if (*fields)
        return *fields;

    const Thread *thread = tables_thread(tables, id);
    const Process *process = tables_process(tables, thread->process);
    GString *text = g_string_new(NULL);
    append_text(text, *process->host ? process->host : tables_about(tables)->host ?: "");
    append_number(text, true, process->pid);
    append_text(text, process->name);
    append_number(text, true, thread->tid);
    append_text(text, thread->name);
    return *fields = g_string_free(text, false);
}

static const char *site_fields(Csv *csv, uint32_t id) {
    const Tables *tables = csv->export->tables;
    char **fields = &csv->site_fields[id < tables_n_sites(tables) ? id : 0];
    if (*fields)
        return *fields;

    GString *text = g_string_new(NULL);
    append_text(text, tables_site(tables, id)->name);
    append_text(text, tables_site(tables, id)->category);
    return *fields = g_string_free(text, false);
}

static int compare_keys(const void *first, const void *second, void *tables) {
    return strcmp(tables_site(tables, ((const Arg *)first)->key)->name,
                  tables_site(tables, ((const Arg *)second)->key)->name);
}

/* Returns the arguments as a JSON object, in which a repeated key has an array. */
static const char *args_text(Csv *csv, const Span *span) {
    void *tables = (void *)csv->export->tables;
    g_autofree Arg *args = g_memdup2(span->args, span->n_args * sizeof(Arg));
    g_qsort_with_data(args, (int)span->n_args, sizeof(Arg), compare_keys, tables);

    GString *text = g_string_assign(csv->args, "{");
    for (uint32_t i = 0; i < span->n_args; i++) {
        bool first = i == 0 || compare_keys(&args[i - 1], &args[i], tables) != 0;
        bool last = i + 1 == span->n_args || compare_keys(&args[i], &args[i + 1], tables) != 0;
        if (first) {
            const char *key = tables_site(tables, args[i].key)->name;
            json_append_string(text, key, strlen(key));
            g_string_append(text, last ? ":" : ":[");
        }
        json_append_value(text, &args[i].value);
        g_string_append(text, last && !first ? "]," : ",");
    }
    text->str[text->len - 1] = '}';
    return text->str;
}

static void append_times(GString *row, const Tables *tables, const Span *span) {
    int64_t wall_ns = 0;
    bool has_wall = wall_clock_from_capture(tables, span->begin_ns, &wall_ns);
    append_number(row, true, span->begin_ns);
    append_number(row, has_wall, wall_ns);
    append_number(row, true, span_length(span));
    append_number(row, true, span_self_time(span));
}

static void append_states(GString *row, const Span *span) {
    bool known = span->flags & SPAN_HAS_STATES;
    append_number(row, known, running_time(span_length(span), span->off_cpu));
    append_number(row, known, span->off_cpu.preempted_ns);
    append_number(row, known, span->off_cpu.blocked_ns);
}

static void on_begin(SpanSink *sink, Span *span) {
    span->user.number = ++((Csv *)sink)->n_begun;
}

static void on_end(SpanSink *sink, Span *span) {
    Csv *csv = (Csv *)sink;
    GString *row = g_string_assign(csv->row, thread_fields(csv, span->thread));
    g_string_append(row, site_fields(csv, span->site));
    append_times(row, csv->export->tables, span);
    append_number(row, true, span->depth);
    append_number(row, true, (int64_t)span->user.number);
    append_number(row, span->parent, span->parent ? (int64_t)span->parent->user.number : 0);
    g_string_append(row, span->flags & SPAN_ASYNC ? "true," : "false,");
    g_string_append(row, span->flags & SPAN_INCOMPLETE ? "true," : "false,");
    append_states(row, span);
    append_text(row, span->n_args > 0 ? args_text(csv, span) : "{}");
    row->str[row->len - 1] = '\n';

    output_write(csv->export->output, row->str, row->len);
    sink->stop = csv->export->output->failed;
}

static void on_gap(SpanSink *sink, G_GNUC_UNUSED const Moment *at, G_GNUC_UNUSED int64_t end_ns,
                   uint64_t n_lost) {
    ((Csv *)sink)->totals.n_lost += n_lost;
}

static GPtrArray *new_cache(uint32_t size) {
    GPtrArray *cache = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(cache, (int)size);
    return cache;
}

static bool write_csv(Export *export, GError **error) {
    g_autoptr(GString) row = g_string_new(NULL);
    g_autoptr(GString) args = g_string_new(NULL);
    g_autoptr(GPtrArray) threads = new_cache(tables_n_threads(export->tables));
    g_autoptr(GPtrArray) sites = new_cache(tables_n_sites(export->tables));
    Csv csv = { { .begin = on_begin, .end = on_end, .gap = on_gap },
                export,
                row,
                args,
                (char **)threads->pdata,
                (char **)sites->pdata };

    output_text(export->output, HEADER);
    if (!export_walk(export, &csv.sink, error))
        return false;
    stacks_warn_of_loss(export, &csv.totals);
    return true;
}

const Exporter exporter_csv = {
    .name = "csv",
    .write = write_csv,
};
