/* OPEN and EXPORT. Both begin by finding a file that holds all that was committed before the request. */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/control/control.h"
#include "daemon/control/export_process.h"
#include "daemon/lib/base/io.h"
#include "daemon/runtime/closer.h"
#include "daemon/session/session.h"
#include "daemon/sink/flight/flight.h"
#include "ipc/control.h"

typedef struct Reading {
    Call *call;
    Charge charge;
    char *label, *path;
    uint64_t size;
    int capture_fd;
    Excerpt *excerpt; /* of a session with --keep */
    GError *error;

    /* For an export. */
    int output_fd, channel;
    Watch *watch;
    Pb__Reply *outcome;
} Reading;

static void reading_free(Reading *reading) {
    watch_free(reading->watch);
    close_later(reading->channel);
    /* It may be the last hold on a large file. */
    close_passed(reading->charge.uid, reading->capture_fd);
    close_passed(reading->charge.uid, reading->output_fd);
    excerpt_free(reading->excerpt);
    pb__reply__free_unpacked(reading->outcome, NULL);
    charge_refund(&reading->charge);
    g_clear_error(&reading->error);

    g_free(reading->label);
    g_free(reading->path);
    g_free(reading);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reading, reading_free)

static void answer(Reading *taken) {
    g_autoptr(Reading) reading = taken;
    Pb__Reply reply = PB__REPLY__INIT;
    PB_SET(&reply, size, reading->size);
    if (reading->error)
        call_fail(reading->call, reading->error);
    else if (reading->outcome)
        call_reply(reading->call, reading->outcome, -1);
    else
        call_reply(reading->call, &reply, reading->capture_fd);
}

/* The export counts until its process has gone. */
static void on_export_news(void *context) {
    Reading *reading = context;
    uint8_t packet[CONTROL_MAX_PACKET];
    ssize_t size = recv(reading->channel, packet, sizeof(packet), MSG_DONTWAIT);
    if (size > 0 && !reading->outcome)
        reading->outcome = pb__reply__unpack(NULL, size, packet);
    if (size > 0 || (size < 0 && errno == EAGAIN))
        return;
    if (!reading->outcome)
        fail(&reading->error, "the daemon's process for this export failed or was killed; try again");
    answer(reading);
}

static void cancel_export(void *context) {
    shutdown(((Reading *)context)->channel, SHUT_WR);
}

static bool start_export(Reading *reading) {
    Call *call = reading->call;
    ExportJob job = { call->request, reading->label, reading->capture_fd, reading->output_fd, reading->size };
    reading->channel = exporter_start(&job, &reading->error);
    if (reading->channel < 0)
        return false;
    reading->watch = loop_watch(call->daemon->loop, reading->channel, on_export_news, reading);
    call->on_hang_up = cancel_export;
    call->hang_up_context = reading;
    return true;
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
    if (reading->error || reading->output_fd < 0 || !call_is_awaited(reading->call) || !start_export(reading))
        answer(reading);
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
        .channel = -1,
        .charge = charge_open(call->daemon->quotas, call->peer.uid, RESOURCE_EXPORTS),

    };
    return reading;
}

bool handle_open(Call *call, GError **error) {
    g_autoptr(Reading) reading = reading_new(call, error);
    if (!reading)
        return false;
    /* What a recorder holds is pinned and copied, as for an export. */
    bool is_copied = !names_snapshot(call) && call->session->flight && session_keeps(call->session);
    if (!charge_set(&reading->charge, is_copied, error))
        return false;
    start_reading(g_steal_pointer(&reading));
    return true;
}

bool handle_export(Call *call, GError **error) {
    g_autoptr(Reading) reading = reading_new(call, error);
    if (!reading || !charge_set(&reading->charge, 1, error))
        return false;
    reading->output_fd = call_take_descriptor(call, 0, error);
    if (reading->output_fd < 0)
        return false;
    start_reading(g_steal_pointer(&reading));
    return true;
}
