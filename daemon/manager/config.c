/*
 * This folder keeps the list of sessions: it builds each from its settings, matches clients to it, saves it
 * and restores it. This file starts the sessions of sessions.d.
 */
#include "daemon/manager/config.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "daemon/lib/base/units.h"
#include "daemon/lib/config/session_file.h"
#include "daemon/manager/outputs.h"
#include "daemon/runtime/log.h"
#include "daemon/runtime/service.h"
#include "ipc/clock.h"

#define FILE_SUFFIX ".conf"
#define DEFAULT_CONFIG_DIR "/etc/traced"
#define PREVIOUS_SUFFIX "-previous"

typedef struct Reload {
    Manager *manager;
    GHashTable *wanted; /* name -> options (GStrv), or NULL for a file with an error */
    GHashTable *errors; /* These become Manager.config_errors. */
    bool is_unreadable; /* The folder may have files that could not be listed. */
} Reload;

static void refuse(Reload *reload, const char *name, const GError *error) {
    log_line(LOG_ERR, "%s", error->message);
    g_hash_table_insert(reload->errors, g_strdup(name), g_utf8_make_valid(error->message, -1));
}

static void read_file(Reload *reload, const char *folder, const char *file) {
    g_autofree char *path = g_build_filename(folder, file, NULL);
    char *name = g_strndup(file, strlen(file) - strlen(FILE_SUFFIX));
    g_autoptr(GError) error = NULL;
    GStrv options = session_file_read(path, &error);
    if (options && !session_name_check(name, &error)) {
        g_prefix_error(&error, "%s: ", path);
        g_clear_pointer(&options, g_strfreev);
    }
    if (!options)
        refuse(reload, name, error);
    g_hash_table_insert(reload->wanted, name, options);
}

/* A missing sessions.d means no sessions, and so does a missing /etc/traced, which nobody had to name. */
static void check_unlisted_folder(Reload *reload, const char *config_dir, const char *folder,
                                  const GError *cause) {
    g_autoptr(GError) error = NULL;
    reload->is_unreadable = !g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOENT);
    if (reload->is_unreadable)
        fail(&error, "the configured sessions in %s are not loaded: %s", folder, cause->message);
    else if (access(config_dir, F_OK) < 0 && !g_str_equal(config_dir, DEFAULT_CONFIG_DIR))
        fail_errno(&error, errno, "no configured sessions are loaded from --config-dir %s", config_dir);
    if (error)
        refuse(reload, "", error);
}

static void read_files(void *context) {
    Reload *reload = context;
    const char *config_dir = reload->manager->runtime->settings.config_dir;
    if (!config_dir)
        return;
    g_autofree char *folder = g_build_filename(config_dir, "sessions.d", NULL);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GDir) listing = g_dir_open(folder, 0, &cause);
    if (!listing)
        check_unlisted_folder(reload, config_dir, folder, cause);
    for (const char *file; listing && (file = g_dir_read_name(listing));)
        if (g_str_has_suffix(file, FILE_SUFFIX) && file[0] != '.')
            read_file(reload, folder, file);
}

/* What a session recorded stays readable for one generation, as NAME-previous. */
static void retire(Manager *manager, Session *session) {
    g_autofree char *stem = g_strndup(session_name(session), SESSION_NAME_MAX - strlen(PREVIOUS_SUFFIX));
    g_autofree char *name = g_strconcat(stem, PREVIOUS_SUFFIX, NULL);
    Session *older = manager_find(manager, session_owner(session), name);
    if (older && older != session)
        manager_delete(older);
    session_rename(session, name);
    entry_of(session)->is_configured = false;
    session_stop(session, "its configuration changed");
    entry_save(session);
}

static void start(Reload *reload, const char *name, GStrv options) {
    Manager *manager = reload->manager;
    /* The system's sessions are root's; those of a daemon run by hand are its user's. */
    Peer owner = { .uid = g_getenv("NOTIFY_SOCKET") ? 0 : geteuid(), .is_admin = true };
    Session *existing = manager_find(manager, owner.uid, name);
    if (existing && entry_of(existing)->is_configured && !session_stop_reason(existing) &&
        g_strv_equal((const char **)session_pairs(existing), (const char **)options))
        return;
    if (existing)
        retire(manager, existing);

    g_autoptr(GError) error = NULL;
    g_autoptr(Session) session =
        manager_new_session(manager, owner, name, options, g_strv_length(options), &error);
    if (session && entry_choose_path(session, &error)) {
        session_open(session);
        entry_of(session)->is_configured = true;
        if (outputs_open_in_state_folder(session, &error))
            manager_launch(session);
        else
            manager_delete(session);
    }
    g_prefix_error(&error, "cannot start the session of %s" FILE_SUFFIX ": ", name);
    if (error)
        refuse(reload, name, error);
}

static void apply_files(Reload *reload) {
    FOR_EACH_IN(Session, session, reload->manager->sessions)
        if (entry_of(session)->is_configured && !reload->is_unreadable &&
            !g_hash_table_contains(reload->wanted, session_name(session)))
            session_stop(session, "its configuration file was removed");

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, reload->wanted);
    for (void *name, *options; g_hash_table_iter_next(&iterator, &name, &options);)
        if (options)
            start(reload, name, options);
}

static Reload *reload_new(Manager *manager) {
    runtime_hold(manager->runtime);
    Reload reload = { manager,
                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_strfreev),
                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) };
    return g_memdup2(&reload, sizeof(reload));
}

static void finish_reload(void *context) {
    g_autofree Reload *reload = context;
    if (!reload->manager->runtime->is_stopping) {
        apply_files(reload);
        manager_report_status(reload->manager);
        service_notify("READY=1");
    }
    g_hash_table_unref(reload->manager->config_errors);
    reload->manager->config_errors = reload->errors;
    g_hash_table_unref(reload->wanted);
    runtime_release(reload->manager->runtime);
}

void config_load(Manager *manager) {
    Reload *reload = reload_new(manager);
    read_files(reload);
    finish_reload(reload);
}

void config_reload(Manager *manager) {
    service_notify("RELOADING=1\nMONOTONIC_USEC=%" PRId64, monotonic_ns() / NS_PER_US);
    worker_submit(manager->runtime->disk_worker, read_files, finish_reload, reload_new(manager));
}
