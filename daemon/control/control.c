#include "daemon/control/control.h"

#include "daemon/control/handlers.h"
#include "ipc/control.h"

static const struct {
    RequestHandler *handle;
    bool names_session;
} handlers[] = {
    [PB__REQUEST__VERB__INFO] = { handle_info },
    [PB__REQUEST__VERB__PROCESSES] = { handle_processes },
    [PB__REQUEST__VERB__LIST] = { handle_list },
    [PB__REQUEST__VERB__STATUS] = { handle_status, true },
    [PB__REQUEST__VERB__START] = { handle_start },
    [PB__REQUEST__VERB__STOP] = { handle_stop, true },
    [PB__REQUEST__VERB__PAUSE] = { handle_pause_or_resume, true },
    [PB__REQUEST__VERB__RESUME] = { handle_pause_or_resume, true },
    [PB__REQUEST__VERB__CLEAR] = { handle_clear, true },
    [PB__REQUEST__VERB__DELETE] = { handle_delete },
    [PB__REQUEST__VERB__WAIT] = { handle_wait, true },
    [PB__REQUEST__VERB__OPEN] = { handle_open },
    [PB__REQUEST__VERB__EXPORT] = { handle_export },
    [PB__REQUEST__VERB__FOLLOW] = { handle_follow, true },
    [PB__REQUEST__VERB__EXITED] = { handle_exited },
    [PB__REQUEST__VERB__KERNEL] = { handle_kernel },
    [PB__REQUEST__VERB__SNAPSHOT] = { handle_snapshot, true },
    [PB__REQUEST__VERB__SNAPSHOTS] = { handle_snapshots },
    [PB__REQUEST__VERB__TRIGGERS] = { handle_triggers, true },
    [PB__REQUEST__VERB__TICKS] = { handle_ticks },
};

static bool dispatch(Request *request, GError **error) {
    const Pb__Request *message = request->message;
    if (!message)
        return fail(error, "the request is malformed");
    if (message->version > CONTROL_VERSION)
        return fail(error,
                    "tracedctl speaks version %u and the daemon version %d; restart or upgrade the daemon",
                    message->version, CONTROL_VERSION);
    if (!message->has_verb || (size_t)message->verb >= G_N_ELEMENTS(handlers) ||
        !handlers[message->verb].handle)
        return fail(error, "the daemon, version " TRACED_VERSION ", does not know this request; upgrade it");
    return (!handlers[message->verb].names_session || request_find_session(request, error)) &&
           handlers[message->verb].handle(request, error);
}

void control_handle(Request *request) {
    g_autoptr(GError) error = NULL;
    if (!dispatch(request, &error))
        request_fail(request, error);
}
