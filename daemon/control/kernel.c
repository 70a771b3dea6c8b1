/*
 * KERNEL: a worker takes in a plan and its perf descriptors, which then become a source of the session.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/control/handlers.h"
#include "daemon/runtime/closer.h"
#include "daemon/source/kernel/kernel_source.h"

#define MAX_RENEWED_SOURCES 8

typedef struct Intake {
    Request *request;
    KernelSource *source;
    size_t plan_size;
    Allowance allowance;
    GError *error;
} Intake;

static void open_events(void *context) {
    Intake *intake = context;
    Descriptors *passed = &intake->request->descriptors;
    if (!intake->error)
        perf_events_open(kernel_source_events(intake->source), passed->fds[0], intake->plan_size,
                         passed->fds[1], intake->allowance, &intake->error);
    if (!intake->error && passed->n == 3)
        perf_events_take_sampler(kernel_source_events(intake->source), &passed->fds[2], &intake->error);
    /* The socket may hold the last references to probes. */
    descriptors_close_passed(intake->request->peer.uid, passed);
}

static bool check_session(const Request *request, GError **error) {
    const Session *session = request->session;
    if (session_owner(session) != request->peer.uid && request->peer.uid != 0)
        return fail(error, "permission denied: kernel events go only to a session of your own");
    /* The helper adds a source for each process that the earlier ones have not inherited. */
    bool is_renewed = !kernel_spec_is_empty(&session_spec(session)->kernel);
    return session_count_kernel_sources(session) < (is_renewed ? MAX_RENEWED_SOURCES : 1) ||
           fail(error, "session '%s' has kernel events already", session_name(session));
}

static void finish(void *context) {
    g_autofree Intake *intake = context;
    g_autoptr(GError) error = intake->error;
    Request *request = intake->request;
    KernelSource *source = intake->source;
    if (error || !check_session(request, &error) || !kernel_source_charge(source, &error)) {
        kernel_source_discard(source);
        request_fail(request, error);
        return;
    }
    /* A session may reach its --max-events or --duration first, and what it recorded is still wanted. */
    if (session_state(request->session) >= SESSION_STOPPING)
        kernel_source_discard(source);
    else
        kernel_source_start(source, request->session);
    /*
     * The reply waits for the save, so that a restarted daemon is sure to say that the kernel events have
     * ended.
     */
    request_reply_when_saved(request);
}

static bool measure_plan(Intake *intake, GError **error) {
    const Descriptors *passed = &intake->request->descriptors;
    const int needed = F_SEAL_SHRINK | F_SEAL_GROW;
    int seals = passed->n == 2 || passed->n == 3 ? fcntl(passed->fds[0], F_GET_SEALS) : -1;
    struct stat status;
    if (seals < 0 || (seals & needed) != needed || fstat(passed->fds[0], &status) < 0 ||
        status.st_size > INT_MAX)
        return fail(error, "the request needs a sealed memfd and a socket");
    intake->plan_size = status.st_size;
    return true;
}

bool handle_kernel(Request *request, G_GNUC_UNUSED GError **error) {
    Runtime *runtime = request->runtime;
    uid_t uid = request->peer.uid;
    Intake *intake = g_new(Intake, 1);
    *intake = (Intake){ request, kernel_source_new(runtime, uid),
                        .allowance = { quotas_left(runtime->quotas, uid, RESOURCE_NAME_BYTES),
                                       quotas_left(runtime->quotas, uid, RESOURCE_PERF_EVENTS) } };
    if (request_find_session(request, &intake->error) && check_session(request, &intake->error))
        measure_plan(intake, &intake->error);
    worker_submit(runtime->chore_worker, open_events, finish, intake);
    return true;
}
