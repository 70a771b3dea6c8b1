/* KERNEL: takes in a plan and its perf descriptors off the drain thread, then gives them to the session. */
#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/runtime/closer.h"
#include "daemon/source/kernel/kernel.h"
#include "daemon/source/kernel/sources.h"

typedef struct Intake {
    Call *call;
    Kernel *kernel;
    size_t plan_size;
    Allowance allowance;
    GError *error;
} Intake;

static void open_feed(void *context) {
    Intake *intake = context;
    Descriptors *passed = &intake->call->descriptors;
    if (!intake->error)
        feed_open(&intake->kernel->feed, passed->fds[0], intake->plan_size, passed->fds[1], intake->allowance,
                  &intake->error);
    /* The socket may hold the last references to probes. */
    descriptors_close_passed(intake->kernel->feed.sender, passed);
}

static bool check_session(const Call *call, GError **error) {
    const Session *session = call->session;
    if (session->status.owner != call->peer.uid && call->peer.uid != 0)
        return fail(error, "permission denied: kernel events go only to a session of your own");
    return !session->kernel || fail(error, "session '%s' has kernel events already", session->status.name);
}

static bool has_stopped(const Session *session) {
    return !session->tables || session->status.stop_reason || session->is_stopping;
}

static void reply(void *call) {
    call_reply_with_status(call);
}

static void finish(void *context) {
    g_autofree Intake *intake = context;
    g_autoptr(GError) error = intake->error;
    Call *call = intake->call;
    Kernel *kernel = intake->kernel;
    if (error || !check_session(call, &error) ||
        !charge_set(&kernel->plan_charge, kernel->feed.plan_bytes, &error) ||
        !charge_set(&kernel->events_charge, kernel->feed.fds->len, &error)) {
        kernel_discard(kernel);
        call_fail(call, error);
        return;
    }
    /* A session may reach its --max-events or --duration first, and what it recorded is still wanted. */
    if (has_stopped(call->session))
        kernel_discard(kernel);
    else
        kernel_start(kernel, call->session);
    /* By then the state folder knows, so that a restart is sure to tell of the loss. */
    worker_submit(call->daemon->disk_worker, NULL, reply, call);
}

static bool measure_plan(Intake *intake, GError **error) {
    const Descriptors *passed = &intake->call->descriptors;
    const int needed = F_SEAL_SHRINK | F_SEAL_GROW;
    int seals = passed->n == 2 ? fcntl(passed->fds[0], F_GET_SEALS) : -1;
    struct stat status;
    if (seals < 0 || (seals & needed) != needed || fstat(passed->fds[0], &status) < 0 ||
        status.st_size > INT_MAX)
        return fail(error, "the request needs a sealed memfd and a socket");
    intake->plan_size = status.st_size;
    return true;
}

static uint64_t quota_left(const Daemon *daemon, uid_t uid, Resource resource) {
    uint64_t limit = daemon->settings.limits[resource];
    return limit - MIN(limit, quotas_used(daemon->quotas, uid, resource));
}

bool handle_kernel(Call *call, G_GNUC_UNUSED GError **error) {
    Daemon *daemon = call->daemon;
    uid_t uid = call->peer.uid;
    Intake *intake = g_new(Intake, 1);
    *intake = (Intake){ call, kernel_new(daemon, uid),
                        .allowance = { quota_left(daemon, uid, RESOURCE_NAME_BYTES),
                                       quota_left(daemon, uid, RESOURCE_PERF_EVENTS) } };
    if (call_find_session(call, &intake->error) && check_session(call, &intake->error))
        measure_plan(intake, &intake->error);
    worker_submit(daemon->chore_worker, open_feed, finish, intake);
    return true;
}
