/* What a viewer shows in words about a capture and its processes. */
#include <inttypes.h>

#include "daemon/lib/capture/wall_clock.h"
#include "daemon/lib/export/timeline/timeline.h"

/* Takes ownership of the value. */
static void add_fact(GPtrArray *facts, GHashTable *keys, const char *key, char *value) {
    if (!value || g_hash_table_contains(keys, key)) {
        g_free(value);
        return;
    }
    g_ptr_array_add(facts, g_strdup(key));
    g_hash_table_add(keys, facts->pdata[facts->len - 1]);
    g_ptr_array_add(facts, value);
}

static char *text_or_null(const char *text) {
    return text && *text ? g_strdup(text) : NULL;
}

static char *join_command(char *const *words, size_t n_words) {
    GString *line = g_string_new(NULL);
    for (size_t i = 0; i < n_words; i++)
        g_string_append_printf(line, "%s%s", i ? " " : "", words[i]);
    return g_string_free(line, n_words == 0);
}

/* In UTC, so that the bytes do not depend on who exports. */
static char *time_of_day(const Tables *tables, bool known, int64_t ns) {
    g_autoptr(GDateTime) local = known ? wall_clock_date(tables, ns) : NULL;
    g_autoptr(GDateTime) utc = local ? g_date_time_to_utc(local) : NULL;
    return utc ? g_date_time_format_iso8601(utc) : NULL;
}

GPtrArray *timeline_facts(const Tables *tables) {
    GPtrArray *facts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) keys = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < tables_meta(tables)->len; i++) {
        const Pb__Meta *meta = tables_meta(tables)->pdata[i];
        add_fact(facts, keys, meta->key, g_strdup(meta->value));
    }

    const Pb__About *about = tables_about(tables);
    add_fact(facts, keys, "traced.producer", text_or_null(about->producer));
    add_fact(facts, keys, "traced.session", text_or_null(about->session));
    add_fact(facts, keys, "traced.host", text_or_null(about->host));
    add_fact(facts, keys, "traced.command", join_command(about->command, about->n_command));
    add_fact(facts, keys, "traced.began", time_of_day(tables, about->has_begin_ns, about->begin_ns));
    add_fact(facts, keys, "traced.ended", time_of_day(tables, about->has_end_ns, about->end_ns));

    for (guint i = 0, n_written = 0; i < tables_notices(tables)->len; i++) {
        const Notice *notice = tables_notices(tables)->pdata[i];
        if (notice->has_begin_ns)
            continue;
        g_autofree char *key = g_strdup_printf("traced.notice.%u", ++n_written);
        add_fact(facts, keys, key, g_strdup(notice->text));
    }
    return facts;
}

GPtrArray *timeline_process_labels(const Track *track) {
    GPtrArray *labels = g_ptr_array_new_with_free_func(g_free);
    const Process *process = track->process;
    if (!process)
        return labels;
    if (process->pid != track->pid)
        g_ptr_array_add(labels, g_strdup_printf("real pid %" PRId64, process->pid));
    if (process->has_inner_pid && process->inner_pid != process->pid)
        g_ptr_array_add(labels, g_strdup_printf("inner pid %" PRId64, process->inner_pid));
    if (*process->unit)
        g_ptr_array_add(labels, g_strdup_printf("unit %s", process->unit));
    if (*process->host)
        g_ptr_array_add(labels, g_strdup_printf("host %s", process->host));
    return labels;
}

char *timeline_track_title(const Track *track) {
    if (track->kind != TRACK_LANE)
        return g_strdup(track->name);
    return g_strchug(g_strdup_printf("%s %d: %s", track->parent->name, track->parent->tid, track->name));
}
