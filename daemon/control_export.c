/* OPEN and EXPORT. Each export has a thread of its own, so a reader that never reads holds up nothing else.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/capture/io.h"
#include "daemon/closer.h"
#include "daemon/control.h"
#include "daemon/export/export.h"
#include "daemon/flight/flight.h"
#include "daemon/interrupt.h"
#include "daemon/session.h"

#define EXPORT_NICENESS 15

typedef struct Reading {
    Call *call;
    char *label, *path;
    uint64_t size;
    int capture_fd;
    Excerpt *excerpt; /* of a session with --keep */
    GError *error;

    /* For an export. */
    int output_fd;
    Query query;
    ExportOptions options;
    Charge charge;
    pthread_t thread;
    GPtrArray *remarks;
} Reading;

static void reading_free(Reading *reading) {
    if (reading->capture_fd >= 0)
        close(reading->capture_fd);
    close_later(reading->output_fd);
    excerpt_free(reading->excerpt);
    query_clear(&reading->query);
    options_clear(export_options, &reading->options);
    charge_refund(&reading->charge);
    g_clear_error(&reading->error);
    g_ptr_array_unref(reading->remarks);
    g_free(reading->label);
    g_free(reading->path);
    g_free(reading);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reading, reading_free)

static void answer(Reading *taken) {
    g_autoptr(Reading) reading = taken;
    Pb__Reply reply = PB__REPLY__INIT;
    PB_SET(&reply, size, reading->size);
    reply.n_remarks = reading->remarks->len;
    reply.remarks = (char **)reading->remarks->pdata;
    if (reading->error)
        call_fail(reading->call, reading->error);
    else
        call_reply(reading->call, &reply, reading->capture_fd);
}

static void finish_export(void *context) {
    Reading *reading = context;
    pthread_join(reading->thread, NULL);
    answer(reading);
}

static void *run_export(void *context) {
    Reading *reading = context;
    interrupt_allow();
    setpriority(PRIO_PROCESS, gettid(), EXPORT_NICENESS);

    g_autoptr(Capture) capture =
        capture_open(g_steal_fd(&reading->capture_fd), reading->size, reading->label, &reading->error);
    if (capture && export_run(capture, &reading->query, &reading->options, reading->output_fd, "the export",
                              reading->remarks, &reading->error)) {
        const GPtrArray *warnings = capture_warnings(capture);
        for (guint i = 0; i < warnings->len; i++)
            g_ptr_array_add(reading->remarks, g_strdup(warnings->pdata[i]));
    }
    loop_post(reading->call->daemon->loop, finish_export, reading);
    return NULL;
}

static void cancel_export(void *context) {
    Reading *reading = context;
    interrupt_writer(reading->thread, reading->output_fd);
}

static void open_capture(void *context) {
    Reading *reading = context;
    reading->capture_fd = open(reading->path, O_RDONLY | O_CLOEXEC);
    if (reading->capture_fd < 0)
        fail_errno(&reading->error, errno, "cannot open the capture of %s", reading->label);
}

static void write_excerpt(void *context) {
    Reading *reading = context;
    FileTotals totals;
    reading->capture_fd = open_temporary_file(&reading->error);
    if (reading->capture_fd >= 0 &&
        excerpt_write_to(reading->excerpt, NULL, reading->capture_fd, false, &totals, &reading->error))
        reading->size = totals.n_bytes;
}

static void on_opened(void *context) {
    Reading *reading = context;
    g_clear_pointer(&reading->excerpt, excerpt_free);
    Call *call = reading->call;
    if (reading->error || reading->output_fd < 0 || !call_is_awaited(call) ||
        !thread_start(&reading->thread, "export", run_export, reading, &reading->error)) {
        answer(reading);
        return;
    }
    call->on_hang_up = cancel_export;
    call->hang_up_context = reading;
}

/* After a failed write, what came before it is still worth reading. */
static void on_checkpoint(void *context, uint64_t size, G_GNUC_UNUSED const GError *error) {
    Reading *reading = context;
    Session *session = reading->call->session;
    reading->size = size;
    if (session->flight && session_keeps(session)) {
        reading->excerpt = flight_excerpt(session->flight, INT64_MAX);
        worker_submit(session->daemon->snapshot_worker, write_excerpt, on_opened, reading);
        return;
    }
    reading->path = g_strdup(session->path ?: "");
    worker_submit(session->daemon->disk_worker, open_capture, on_opened, reading);
}

static void open_snapshot(void *context) {
    Reading *reading = context;
    const Album *album = call_find_album(reading->call, &reading->error);
    const Snapshot *snapshot =
        album ? album_find(album, strchr(reading->call->request->session, '@') + 1, &reading->error) : NULL;
    if (!snapshot) {
        answer(reading);
        return;
    }
    reading->path = album_path(album, snapshot->number);
    worker_submit(album->daemon->disk_worker, open_capture, on_opened, reading);
}

static bool names_snapshot(const Call *call) {
    return strchr(call->request->session ?: "", '@');
}

static void start_reading(Reading *reading) {
    if (names_snapshot(reading->call))
        call_settle(reading->call, open_snapshot, reading);
    else
        session_checkpoint(reading->call->session, on_checkpoint, reading);
}

static Reading *reading_new(Call *call, GError **error) {
    if (names_snapshot(call) ? !call_find_album(call, error) : !call_find_session(call, error))
        return NULL;
    if (!names_snapshot(call) && !call->session->path &&
        !(call->session->flight && session_keeps(call->session))) {
        fail(error, "session '%s' writes straight to the tracedctl that started it",
             call->session->status.name);
        return NULL;
    }
    Reading *reading = g_new(Reading, 1);
    *reading = (Reading){
        .call = call,
        .label = names_snapshot(call) ? g_strdup(call->request->session)
                                      : g_strdup_printf("session '%s'", call->session->status.name),
        .capture_fd = -1,
        .output_fd = -1,
        .charge = charge_open(call->daemon->quotas, call->peer.uid, RESOURCE_EXPORTS),
        .remarks = g_ptr_array_new_with_free_func(g_free),
    };
    return reading;
}

bool handle_open(Call *call, GError **error) {
    Reading *reading = reading_new(call, error);
    if (reading)
        start_reading(reading);
    return reading;
}

bool handle_export(Call *call, GError **error) {
    const Pb__Request *request = call->request;
    g_autoptr(Reading) reading = reading_new(call, error);
    if (!reading || !charge_set(&reading->charge, 1, error) ||
        !options_apply(query_options, &reading->query, request->query, request->n_query, error) ||
        !options_apply(export_options, &reading->options, request->options, request->n_options, error) ||
        !export_options_resolve(&reading->options, "-", error))
        return false;
    reading->output_fd = call_take_descriptor(call, 0, error);
    if (reading->output_fd < 0)
        return false;
    start_reading(g_steal_pointer(&reading));
    return true;
}
