#include "daemon/manager/config.h"

#include <unistd.h>

#include "daemon/lib/config/session_file.h"
#include "daemon/manager/state_folder.h"
#include "daemon/runtime/log.h"
#include "daemon/runtime/service.h"

#define FILE_SUFFIX ".conf"
#define PREVIOUS_SUFFIX "-previous"

typedef struct Reload {
    Daemon *daemon;
    GHashTable *wanted; /* name -> options (GStrv), or NULL for a file with an error */
} Reload;

static void read_files(void *context) {
    Reload *reload = context;
    if (!reload->daemon->settings.config_dir)
        return;
    g_autofree char *folder = g_build_filename(reload->daemon->settings.config_dir, "sessions.d", NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *file; listing && (file = g_dir_read_name(listing));) {
        if (!g_str_has_suffix(file, FILE_SUFFIX) || file[0] == '.')
            continue;
        g_autofree char *path = g_build_filename(folder, file, NULL);
        char *name = g_strndup(file, strlen(file) - strlen(FILE_SUFFIX));
        g_autoptr(GError) error = NULL;
        GStrv options = session_file_read(path, &error);
        if (options && !session_name_check(name, &error)) {
            g_prefix_error(&error, "%s: ", path);
            g_clear_pointer(&options, g_strfreev);
        }
        if (!options)
            log_line(LOG_ERR, "%s", error->message);
        g_hash_table_insert(reload->wanted, name, options);
    }
}

/* What a session recorded stays readable for one generation, as NAME-previous. */
static void retire(Session *session) {
    g_autofree char *stem = g_strndup(session->status.name, SESSION_NAME_MAX - strlen(PREVIOUS_SUFFIX));
    char *name = g_strconcat(stem, PREVIOUS_SUFFIX, NULL);
    Session *older = sessions_find(session->daemon, session->status.owner, name);
    if (older)
        session_delete(older);
    g_free(session->status.name);
    session->status.name = name;
    session->status.configured = false;
    session_stop(session, "its configuration changed", NULL, NULL);
    state_folder_save(session);
}

static void start(Daemon *daemon, const char *name, GStrv options) {
    /* The system's sessions are root's; those of a daemon run by hand are its user's. */
    Peer owner = { .uid = g_getenv("NOTIFY_SOCKET") ? 0 : geteuid(), .is_admin = true };
    Session *existing = sessions_find(daemon, owner.uid, name);
    if (existing && existing->status.configured && !existing->status.stop_reason &&
        g_strv_equal((const char **)existing->status.options, (const char **)options))
        return;
    if (existing)
        retire(existing);

    g_autoptr(GError) error = NULL;
    g_autoptr(Session) session = session_new(daemon, owner, name, options, g_strv_length(options), &error);
    if (!session || !state_folder_add(session, &error)) {
        log_line(LOG_ERR, "cannot start the configured session %s: %s", name, error->message);
        return;
    }
    PB_SET(&session->status, configured, true);
    session_launch(session);
}

static void apply_files(Reload *reload) {
    Daemon *daemon = reload->daemon;
    for (guint i = 0; i < daemon->sessions->len; i++) {
        Session *session = daemon->sessions->pdata[i];
        if (session->status.configured && !g_hash_table_contains(reload->wanted, session->status.name))
            session_stop(session, "its configuration file was removed", NULL, NULL);
    }

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, reload->wanted);
    for (void *name, *options; g_hash_table_iter_next(&iterator, &name, &options);)
        if (options)
            start(daemon, name, options);
}

static Reload *reload_new(Daemon *daemon) {
    Reload *reload = g_new(Reload, 1);
    *reload = (Reload){ daemon,
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_strfreev) };
    daemon->n_busy++;
    return reload;
}

static void finish_reload(void *context) {
    g_autofree Reload *reload = context;
    if (!reload->daemon->stopping) {
        apply_files(reload);
        service_ready(reload->daemon);
    }
    g_hash_table_unref(reload->wanted);
    reload->daemon->n_busy--;
}

void config_load(Daemon *daemon) {
    Reload *reload = reload_new(daemon);
    read_files(reload);
    finish_reload(reload);
}

void config_reload(Daemon *daemon) {
    service_reloading(daemon);
    worker_submit(daemon->disk_worker, read_files, finish_reload, reload_new(daemon));
}
