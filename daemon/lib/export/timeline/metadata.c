#include "daemon/lib/export/timeline/metadata.h"

#include <inttypes.h>

#include "daemon/lib/capture/wall_clock.h"
#include "daemon/lib/export/notes.h"

/* Takes ownership of the value. */
static void add_pair(GPtrArray *metadata, GHashTable *keys, const char *key, char *value) {
    if (!value || g_hash_table_contains(keys, key)) {
        g_free(value);
        return;
    }
    g_ptr_array_add(metadata, g_strdup(key));
    g_hash_table_add(keys, metadata->pdata[metadata->len - 1]);
    g_ptr_array_add(metadata, value);
}

static char *text_or_null(const char *text) {
    return text && *text ? g_strdup(text) : NULL;
}

/* The time is given in UTC, so that the bytes do not depend on who exports. */
static char *time_of_day(const Tables *tables, bool known, int64_t ns) {
    g_autoptr(GDateTime) local = known ? wall_clock_date(tables, ns) : NULL;
    g_autoptr(GDateTime) utc = local ? g_date_time_to_utc(local) : NULL;
    return utc ? g_date_time_format_iso8601(utc) : NULL;
}

GPtrArray *timeline_metadata(const Export *export) {
    const Tables *tables = export->tables;
    GPtrArray *metadata = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) keys = g_hash_table_new(g_str_hash, g_str_equal);
    for (NoteKind kind = 0; kind < N_NOTES; kind++)
        add_pair(metadata, keys, note_keys[kind], note_text(export, kind));
    for (guint i = 0; i < tables_meta(tables)->len; i++) {
        const Pb__Meta *meta = tables_meta(tables)->pdata[i];
        add_pair(metadata, keys, meta->key, g_strdup(meta->value));
    }

    const Pb__About *about = tables_about(tables);
    add_pair(metadata, keys, "traced.producer", text_or_null(about->producer));
    add_pair(metadata, keys, "traced.session", text_or_null(about->session));
    add_pair(metadata, keys, "traced.host", text_or_null(about->host));
    add_pair(metadata, keys, "traced.command",
             about->n_command > 0 ? export_join_words(about->command, about->n_command) : NULL);
    add_pair(metadata, keys, "traced.began", time_of_day(tables, about->has_begin_ns, about->begin_ns));
    add_pair(metadata, keys, "traced.ended", time_of_day(tables, about->has_end_ns, about->end_ns));

    for (guint i = 0, n_written = 0; i < tables_notices(tables)->len; i++) {
        const Notice *notice = tables_notices(tables)->pdata[i];
        if (notice->has_begin_ns)
            continue;
        g_autofree char *key = g_strdup_printf("traced.notice.%u", ++n_written);
        add_pair(metadata, keys, key, g_strdup(notice->text));
    }
    return metadata;
}

GPtrArray *timeline_process_labels(const TimelineTrack *track) {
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

char *timeline_track_title(const TimelineTrack *track) {
    if (track->kind != TIMELINE_LANE)
        return g_strdup(track->name);
    return g_strchug(g_strdup_printf("%s %d: %s", track->parent->name, track->parent->tid, track->name));
}
