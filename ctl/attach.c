/* tracedctl attach: start, wait, export and delete in one step. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>

#include "ctl/connection.h"
#include "ctl/recording.h"
#include "ctl/verbs.h"
#include "ctl/view/session.h"
#include "daemon/capture/io.h"
#include "daemon/capture/tables.h"
#include "daemon/capture/units.h"

typedef struct Attach {
    Recording recording;
    SessionSpec spec;
    GPtrArray *given;
    char *name;
    Connection *connection; /* the session lasts as long as this */
} Attach;

static void attach_clear(Attach *attach) {
    recording_clear(&attach->recording);
    session_spec_clear(&attach->spec);
    g_ptr_array_unref(attach->given);
    g_free(attach->name);
    connection_free(attach->connection);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Attach, attach_clear)

static bool add_target(Attach *attach, const char *target, GError **error) {
    if (target) {
        bool is_pid = *target && !target[strspn(target, G_CSET_DIGITS)];
        g_ptr_array_add(attach->given, g_strconcat(is_pid ? "pid=" : "unit=", target, NULL));
    }
    session_spec_clear(&attach->spec);
    return session_spec_parse(&attach->spec, (char **)attach->given->pdata, attach->given->len, error);
}

static bool start(Attach *attach, GError **error) {
    Pb__Request request = request_new(PB__REQUEST__VERB__START, attach->name);
    request.n_options = attach->given->len;
    request.options = (char **)attach->given->pdata;
    PB_SET(&request, transient, true);
    attach->connection = connection_open(error);
    g_autoptr(Reply) reply = attach->connection ? connection_call(attach->connection, &request, -1, error) : NULL;
    if (!reply)
        return false;

    size_t n = reply->sessions[0]->n_live_processes;
    cli_say("recording %zu process%s%s%s; Ctrl-C stops and saves", n, n == 1 ? "" : "es",
            attach->spec.duration_ns ? " for " : "", attach->spec.duration_ns ? format_duration(attach->spec.duration_ns).text : "");
    return true;
}

/* A pidfd, if one process is all that was asked for. */
static int open_sole_target(const SessionSpec *spec) {
    if (!spec->pids || spec->pids->len > 1 || spec->units || spec->user_units || spec->names || spec->all)
        return -1;
    return pidfd_open((pid_t)strtol(spec->pids->pdata[0], NULL, 10), 0);
}

static Reply *wait_for_end(Attach *attach, int signal_fd, GError **error) {
    Pb__Request wait = request_new(PB__REQUEST__VERB__WAIT, attach->name);
    if (!connection_send(attach->connection, &wait, NULL, 0, error))
        return NULL;

    g_auto(Descriptor) target = open_sole_target(&attach->spec);
    struct pollfd fds[] = { { attach->connection->fd, POLLIN, 0 }, { signal_fd, POLLIN, 0 }, { target, POLLIN, 0 } };
    TEMP_FAILURE_RETRY(poll(fds, G_N_ELEMENTS(fds), -1));
    if (!fds[0].revents) {
        Pb__Request stop = request_new(PB__REQUEST__VERB__STOP, attach->name);
        g_autoptr(Reply) stopped = daemon_call(&stop, -1, error);
        if (!stopped)
            return NULL;
    }
    return connection_receive(attach->connection, error);
}

static bool save(Attach *attach, const Pb__SessionStatus *status, GError **error) {
    if (!recording_save_session(&attach->recording, attach->name, error))
        return false;
    session_say_outcome(status, attach->recording.path);
    if (status->n_events + status->n_lost == 0)
        session_say_why_empty(status, &attach->spec,
                              "no process there uses libtraced. 'tracedctl ps' lists those that do, 'tracedctl doctor' "
                              "looks for the cause, and --probe needs no library");

    Pb__Request request = request_new(PB__REQUEST__VERB__DELETE, attach->name);
    g_autoptr(Reply) reply = connection_call(attach->connection, &request, -1, error);
    return reply && (!status->failed || fail(error, "the recording stopped early: %s", status->stop_reason));
}

static bool record(Attach *attach, GError **error) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    g_auto(Descriptor) signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);

    g_autoptr(Reply) outcome = start(attach, error) ? wait_for_end(attach, signal_fd, error) : NULL;
    return outcome && save(attach, outcome->sessions[0], error);
}

static int run(int argc, char **argv, GError **error) {
    g_auto(Attach) attach = { RECORDING_INIT, .given = g_ptr_array_new_with_free_func(g_free),
                              .name = g_strdup_printf("attach-%d", getpid()) };
    const OptionGroup groups[] = {
        { recording_options, &attach.recording },
        { session_selection_options, &attach.spec, attach.given },
        { session_options, &attach.spec, attach.given },
        { NULL },
    };
    char **operands = cli_parse(&verb_attach, argc, argv, groups, error);
    return operands && cli_expect_operands(&verb_attach, operands, 0, 1, error) && add_target(&attach, operands[0], error) &&
                   recording_prepare(&attach.recording, error) && record(&attach, error)
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}

const Verb verb_attach = {
    .name = "attach",
    .arguments = "(PID | UNIT) [OPTION...]",
    .summary = "Record a running process or service for a while, and save the capture",
    .details = "It records until --duration has passed, the process has ended, or Ctrl-C. Nothing is restarted, and nothing\n"
               "is left running afterwards.",
    .examples = "tracedctl attach nginx --duration 5s\n"
                "tracedctl attach 4242 --category db -o slow.pftrace",
    .run = run,
};
