#include "daemon/manager/state_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/lib/base/io.h"
#include "daemon/runtime/log.h"
#include "daemon/session/resume_points.h"
#include "daemon/sink/flight/flight.h"
#include "daemon/source/kernel/kernel.h"
#include "ipc/clock.h"

#define CAPTURE_SUFFIX ".traced"
#define DEFINITION_SUFFIX ".session"

typedef struct FileJob {
    char *path;
    GBytes *contents; /* NULL removes the file */
} FileJob;

static char *sessions_folder(const Daemon *daemon) {
    return g_build_filename(daemon->settings.state_dir, "sessions", NULL);
}

static char *definition_path(const char *capture_path) {
    return g_strconcat(capture_path, DEFINITION_SUFFIX, NULL);
}

/* The id keeps a new session's file apart from that of a deleted one, whose removal may still be queued. */
bool state_folder_add(Session *session, GError **error) {
    if (!session->daemon->settings.state_dir)
        return fail(error, "this daemon has no state folder to store a session in");
    g_autofree char *folder = sessions_folder(session->daemon);
    session->path = g_strdup_printf("%s/%u-%s-%08x" CAPTURE_SUFFIX, folder, session->status.owner,
                                    session->status.name, (uint32_t)(session->id >> 32));
    session_reset_tables(session);
    return session_open_output(session, (SpoolTarget){ .path = session->path }, error);
}

static void run_file_job(void *context) {
    g_autofree FileJob *job = context;
    g_autofree char *path = job->path;
    g_autoptr(GBytes) contents = job->contents;
    g_autoptr(GError) error = NULL;
    if (!contents)
        unlink(path);
    else if (!g_file_set_contents_full(
                 path, g_bytes_get_data(contents, NULL), (gssize)g_bytes_get_size(contents),
                 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, 0600, &error))
        log_line(LOG_ERR, "a session or a snapshot may not survive a restart: %s", error->message);
}

void state_folder_write(Worker *worker, char *path, GBytes *contents) {
    worker_submit(worker, run_file_job, NULL, g_memdup2(&(FileJob){ path, contents }, sizeof(FileJob)));
}

void state_folder_save(Session *session) {
    if (!session->path || session->is_transient || session->is_deleted)
        return;
    Pb__StoredSession stored = PB__STORED_SESSION__INIT;
    stored.status = &session->status;
    stored.id = session->id;
    stored.boot_id = session->daemon->boot_id;
    PB_SET(&stored, sees_all_users, session->sees_all_users);
    PB_SET(&stored, started_ns, session->started_ns);
    PB_SET(&stored, awaits_resume, session->awaits_resume);

    g_autofree uint64_t *start_times = stored.pid_start_times = g_new(uint64_t, session->roots->len);
    for (; stored.n_pid_start_times < session->roots->len; stored.n_pid_start_times++)
        start_times[stored.n_pid_start_times] =
            g_array_index(session->roots, ProcessKey, stored.n_pid_start_times).start_time;
    g_autofree char **units = stored.units = (char **)g_hash_table_get_keys_as_array(session->units, NULL);
    stored.n_units = g_strv_length(units);

    uint8_t *packed = g_malloc(pb__stored_session__get_packed_size(&stored));
    state_folder_write(session->daemon->disk_worker, definition_path(session->path),
                       g_bytes_new_take(packed, pb__stored_session__pack(&stored, packed)));
}

void state_folder_remove(Session *session) {
    if (!session->path)
        return;
    state_folder_write(session->daemon->disk_worker, definition_path(session->path), NULL);
    state_folder_write(session->daemon->disk_worker, g_strdup(session->path), NULL);
}

static void note_outage(Session *session, int64_t from_ns) {
    Notice notice = PB__NOTICE__INIT;
    notice.kind = PB__NOTICE__KIND__OUTAGE;
    notice.text = "the daemon was restarted; events may be missing";
    PB_SET(&notice, end_ns, monotonic_ns());
    PB_SET(&notice, begin_ns, MIN(from_ns, notice.end_ns));
    tables_add_notice(session->tables, &notice);
}

static bool resume_recording(Session *session, Capture *capture, GError **error) {
    g_auto(Descriptor) fd = open(session->path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, errno, "cannot open %s", session->path);
    g_autoptr(Tables) tables = tables_new();
    session->bookmarks = bookmarks_new(capture);
    FileWriter *writer = file_writer_resume(fd, tables, error);
    if (!writer ||
        !session_open_output(session, (SpoolTarget){ .fd = g_steal_fd(&fd), .resumed = writer }, error))
        return false;
    session->tables = g_steal_pointer(&tables);
    note_outage(session, capture_summary(capture).end_ns);
    g_autoptr(GError) cause = NULL;
    if (!flight_open(session, &cause))
        session_warn(session, "its triggers are off: %s", cause->message);
    return true;
}

static void stay_stopped(Session *session, bool same_boot) {
    session->status.state = PB__SESSION_STATUS__STATE__STOPPED;
    session->status.stop_reason =
        session->status.stop_reason ?: g_strdup(same_boot ? "it was told to" : STOPPED_BY_REBOOT);
}

static bool resume_keeping(Session *session, bool same_boot, GError **error) {
    bool goes_on = same_boot && !session->status.stop_reason;
    int64_t end_ns;
    if (!flight_resume(session, goes_on, &end_ns, error))
        return false;
    if (goes_on)
        note_outage(session, end_ns);
    else
        stay_stopped(session, same_boot);
    return true;
}

/* Counts what reached the file, and records on if the session's clock, which is the boot's, still runs. */
static bool reopen(Session *session, bool same_boot, GError **error) {
    /* With --keep, it has a file only once it has stopped. */
    if (session_keeps(session) && access(session->path, F_OK) < 0)
        return resume_keeping(session, same_boot, error);
    struct stat status;
    int fd = open(session->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, errno, "cannot open %s", session->path);
    session->status.n_bytes = status.st_size;
    g_autoptr(Capture) capture = capture_open(fd, status.st_size, session->path, error);
    if (!capture)
        return false;
    session->status.n_events = capture_summary(capture).n_events;
    session->status.n_lost = capture_summary(capture).n_lost;

    if (same_boot && !session->status.stop_reason && !session_keeps(session))
        return resume_recording(session, capture, error);
    stay_stopped(session, same_boot);
    return true;
}

static void copy_definition(Session *session, const Pb__StoredSession *stored) {
    Pb__SessionStatus own = session->status;
    session->status = *stored->status;
    session->status.base = own.base;
    session->status.name = own.name;
    session->status.options = own.options;
    session->status.stop_reason = g_strdup(stored->status->stop_reason);
    session->status.kernel_sources = g_strdup(stored->status->kernel_sources);
    session->status.last_trigger = g_strdup(stored->status->last_trigger);
    session->status.n_remarks = session->status.n_live_processes = 0;
    session->id = stored->id;
    session->started_ns = stored->started_ns;
    session->awaits_resume = stored->awaits_resume;

    for (size_t i = 0; session->spec.pids && i < MIN(stored->n_pid_start_times, session->spec.pids->len);
         i++) {
        ProcessKey root = { (pid_t)strtol(session->spec.pids->pdata[i], NULL, 10),
                            stored->pid_start_times[i] };
        g_array_append_val(session->roots, root);
    }
    for (size_t i = 0; i < stored->n_units; i++)
        g_hash_table_insert(session->units, g_strdup(stored->units[i]), NULL);
}

static void stored_free(Pb__StoredSession *stored) {
    pb__stored_session__free_unpacked(stored, NULL);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pb__StoredSession, stored_free)

static bool load_session(Daemon *daemon, const char *capture_path, GError **error) {
    g_autofree char *path = definition_path(capture_path), *contents = NULL;
    size_t size;
    if (!g_file_get_contents(path, &contents, &size, error))
        return false;
    g_autoptr(Pb__StoredSession) stored = pb__stored_session__unpack(NULL, size, (uint8_t *)contents);
    if (!stored)
        return fail(error, "%s is damaged", path);

    const Pb__SessionStatus *status = stored->status;
    Peer owner = { .uid = status->owner, .is_admin = stored->sees_all_users };
    g_autoptr(Session) session =
        session_new(daemon, owner, status->name, status->options, status->n_options, error);
    if (!session)
        return false;
    copy_definition(session, stored);
    session->path = g_strdup(capture_path);

    g_autoptr(GError) cause = NULL;
    if (status->state != PB__SESSION_STATUS__STATE__STOPPED &&
        !reopen(session, g_str_equal(stored->boot_id, daemon->boot_id), &cause)) {
        session->status.state = PB__SESSION_STATUS__STATE__STOPPED;
        session->status.failed = true;
        session->status.stop_reason = session->status.stop_reason ?: g_strdup(cause->message);
    }
    charge_force(&session->stored_charge,
                 session->tables && session_keeps(session) ? 0 : session->status.n_bytes);
    kernel_note_restart(session);
    session_launch(session);
    return true;
}

/* The paths of the captures that exist, or that a definition stands for. */
static GHashTable *list_captures(const char *folder, GError **error) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, error);
    GHashTable *paths = listing ? g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) : NULL;
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_str_has_suffix(path, DEFINITION_SUFFIX))
            path[strlen(path) - strlen(DEFINITION_SUFFIX)] = '\0';
        if (g_str_has_suffix(path, UNFINISHED_SUFFIX))
            unlink(path);
        else if (g_str_has_suffix(path, CAPTURE_SUFFIX))
            g_hash_table_add(paths, g_steal_pointer(&path));
    }
    return paths;
}

bool state_folder_load(Daemon *daemon, GError **error) {
    g_autofree char *folder = sessions_folder(daemon);
    g_mkdir_with_parents(folder, 0700);
    /* Never closed: the lock lasts as long as the daemon. */
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || access(folder, W_OK) < 0)
        return fail(error, "cannot use %s: %s; name a writable folder with --state-dir", folder,
                    strerror(errno));
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return fail(error, "another daemon is using %s; name another folder with --state-dir", folder);

    albums_load(daemon);
    g_autoptr(GHashTable) paths = list_captures(folder, error);
    g_autoptr(GList) list = paths ? g_hash_table_get_keys(paths) : NULL;
    for (GList *link = list; link; link = link->next) {
        const char *path = link->data;
        g_autoptr(GError) cause = NULL;
        if (load_session(daemon, path, &cause))
            continue;
        /* With no definition it was a transient session's, whose tracedctl has lost it by now. */
        if (g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOENT))
            unlink(path);
        else
            log_line(LOG_ERR, "cannot restore a session, whose capture stays at %s: %s", path,
                     cause->message);
    }
    return paths;
}
