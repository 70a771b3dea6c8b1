#include "daemon/manager/entry.h"

#include "daemon/lib/base/procfs.h"
#include "daemon/runtime/file_job.h"
#include "daemon/source/kernel/kernel_source.h"

void entry_free(void *context) {
    g_autofree SessionEntry *entry = context;
    g_array_unref(entry->roots);
    g_ptr_array_unref(entry->unmatched);
    g_free(entry->path);
    charge_refund(&entry->stored_charge);
}

/* `start` passes the first events right after the session has begun, so its reply must not miss them. */
static void describe_kernel_events(const Session *session, Pb__SessionStatus *status, GPtrArray *parts) {
    g_ptr_array_add(parts, status->kernel_pids = session_list_kernel_pids(session, &status->n_kernel_pids));
    bool is_new = !entry_of(session)->is_configured &&
                  g_get_real_time() * NS_PER_US - status->started_wall_ns < NS_PER_S;
    if (status->n_kernel_pids > 0 || session_state(session) >= SESSION_STOPPING || is_new)
        return;
    char **warnings = g_new(char *, status->n_warnings + 1);
    for (size_t i = 0; i < status->n_warnings; i++)
        warnings[i] = status->warnings[i];
    warnings[status->n_warnings++] =
        "it has no kernel events now; if one of its processes is running, 'journalctl -u traced-privileged' says why";
    g_ptr_array_add(parts, status->warnings = warnings);
}

void entry_describe(const Session *session, Pb__SessionStatus *status, GPtrArray *parts) {
    session_describe(session, status, parts);
    if (parts && !kernel_spec_is_empty(&session_spec(session)->kernel))
        describe_kernel_events(session, status, parts);
    status->has_configured = status->configured = entry_of(session)->is_configured;
    /* Kernel events come from processes that the manager never sees. */
    status->n_unmatched = status->kernel_sources ? 0 : entry_of(session)->unmatched->len;
    status->unmatched = (char **)entry_of(session)->unmatched->pdata;
}

char *sessions_folder(const Runtime *runtime) {
    return g_build_filename(runtime->settings.state_dir, "sessions", NULL);
}

/* The id keeps a new session's file apart from that of a deleted session,
 * whose removal may still be queued. */
bool entry_choose_path(Session *session, GError **error) {
    const Runtime *runtime = session_channel(session)->runtime;
    if (!runtime->settings.state_dir)
        return fail(error, "this daemon has no state folder to store a session in");
    g_autofree char *folder = sessions_folder(runtime);
    entry_of(session)->path = g_strdup_printf("%s/%u-%s-%08x" CAPTURE_SUFFIX, folder, session_owner(session),
                                              session_name(session), (uint32_t)(session_id(session) >> 32));
    return true;
}

void entry_save(Session *session) {
    const SessionEntry *entry = entry_of(session);
    const Channel *channel = session_channel(session);
    if (!entry->path || entry->is_transient)
        return;
    Pb__SessionStatus status;
    entry_describe(session, &status, NULL);
    Pb__StoredSession stored = PB__STORED_SESSION__INIT;
    stored.status = &status;
    session_store(session, &stored);
    stored.boot_id = channel->runtime->boot_id;
    PB_SET(&stored, sees_all_users, entry->sees_all_users);

    g_autofree uint64_t *start_times = stored.pid_start_times = g_new(uint64_t, entry->roots->len);
    stored.n_pid_start_times = entry->roots->len;
    for (guint i = 0; i < entry->roots->len; i++)
        start_times[i] = g_array_index(entry->roots, ProcessKey, i).start_time;
    g_autofree char **units = stored.units = (char **)g_hash_table_get_keys_as_array(channel->units, NULL);
    stored.n_units = g_strv_length(units);

    uint8_t *packed = g_malloc(pb__stored_session__get_packed_size(&stored));
    file_replace_on(channel->runtime->disk_worker, g_strconcat(entry->path, DEFINITION_SUFFIX, NULL),
                    g_bytes_new_take(packed, pb__stored_session__pack(&stored, packed)));
}

void entry_warn_if_unsaved(Session *session) {
    g_autofree char *path = g_strconcat(entry_of(session)->path ?: "", DEFINITION_SUFFIX, NULL);
    if (file_failure(path))
        channel_warn(session_channel(session),
                     "its state could not be saved at once, and the daemon keeps trying: %s",
                     file_failure(path));
}

void entry_remove_files(Session *session) {
    const char *path = entry_of(session)->path;
    Worker *worker = session_channel(session)->runtime->disk_worker;
    if (!path)
        return;
    file_remove_on(worker, g_strconcat(path, DEFINITION_SUFFIX, NULL));
    file_remove_on(worker, g_strdup(path));
}

void entry_restore(Session *session, const Pb__StoredSession *stored, const char *path) {
    SessionEntry *entry = entry_of(session);
    const GPtrArray *pids = session_spec(session)->pids;
    session_restore(session, stored);
    entry->path = g_strdup(path);
    entry->is_configured = stored->status->configured;
    g_ptr_array_set_size(entry->unmatched, 0);
    for (size_t i = 0; i < stored->status->n_unmatched; i++)
        g_ptr_array_add(entry->unmatched, g_strdup(stored->status->unmatched[i]));
    for (size_t i = 0; pids && i < MIN(stored->n_pid_start_times, pids->len); i++) {
        ProcessKey root = { (pid_t)strtol(pids->pdata[i], NULL, 10), stored->pid_start_times[i] };
        g_array_append_val(entry->roots, root);
    }
}
