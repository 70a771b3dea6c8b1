/* TICKS: lists and changes the tick overrides. */
#include "daemon/control/handlers.h"
#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"

#define MAX_TEXT_LENGTH (NAME_MAX_LENGTH + sizeof(CUT_MARK))

typedef struct Save {
    Request *request;
    const char *path;
    GBytes *contents;
    GError *error;
} Save;

static bool may_touch(Peer peer, const TickOverride *override) {
    return peer.is_admin || override->uid == peer.uid;
}

static bool check_overrides(Peer peer, TickOverride **overrides, size_t n, GError **error) {
    for (size_t i = 0; i < n; i++) {
        const TickOverride *one = overrides[i];
        if (!may_touch(peer, one))
            return fail(error, "permission denied: another user's ticks take root or the group tracedctl");
        if (MAX(MAX(strlen(one->unit), strlen(one->process)), MAX(strlen(one->thread), strlen(one->tick))) >
            MAX_TEXT_LENGTH)
            return fail_usage(error, "no thread or tick has so long a name");
    }
    return true;
}

static bool check_room(const GPtrArray *list, const Pb__Request *message, GError **error) {
    size_t n = message->n_set_ticks;
    for (size_t i = 0; i < message->n_set_ticks && n <= limits.tick_settings; i++) {
        n = message->n_set_ticks;
        for (guint j = 0; j < list->len; j++) {
            const TickOverride *held = list->pdata[j];
            n += held->uid == message->set_ticks[i]->uid &&
                 !tick_overrides_have_same_target(held, message->set_ticks[i]);
        }
    }
    return n <= limits.tick_settings ||
           fail(
               error,
               "a user can have %s tick settings; remove some with 'tracedctl ticks reset', or raise the daemon's --max-tick-settings",
               format_count(limits.tick_settings).text);
}

static void reply_with_overrides(Request *request) {
    const GPtrArray *list = request->manager->tick_overrides->list;
    Pb__Reply reply = PB__REPLY__INIT;
    g_autofree TickOverride **shown = reply.tick_overrides = g_new(TickOverride *, list->len);
    for (guint i = 0; i < list->len; i++)
        if (may_touch(request->peer, list->pdata[i]))
            shown[reply.n_tick_overrides++] = list->pdata[i];
    request_reply(request, &reply, -1);
}

static void write_file(void *context) {
    Save *save = context;
    if (save->path && !g_file_set_contents_full(save->path, g_bytes_get_data(save->contents, NULL),
                                                (gssize)g_bytes_get_size(save->contents),
                                                G_FILE_SET_CONTENTS_CONSISTENT, 0600, &save->error))
        g_prefix_error(&save->error, "the change holds only until the daemon restarts: ");
}

static void on_written(void *context) {
    g_autofree Save *save = context;
    g_autoptr(GError) error = save->error;

    g_bytes_unref(save->contents);

    if (error)
        request_fail(save->request, error);
    else
        reply_with_overrides(save->request);
}

bool handle_ticks(Request *request, GError **error) {
    TickOverrides *overrides = request->manager->tick_overrides;
    const Pb__Request *message = request->message;
    if (!check_overrides(request->peer, message->set_ticks, message->n_set_ticks, error) ||
        !check_overrides(request->peer, message->reset_ticks, message->n_reset_ticks, error) ||
        !check_room(overrides->list, message, error))
        return false;
    if (message->n_set_ticks + message->n_reset_ticks == 0) {
        reply_with_overrides(request);
        return true;
    }

    for (size_t i = 0; i < message->n_reset_ticks; i++)
        tick_overrides_reset(overrides, message->reset_ticks[i]);
    for (size_t i = 0; i < message->n_set_ticks; i++)
        tick_overrides_set(overrides, message->set_ticks[i]);
    Save save = { request, overrides->path, tick_overrides_pack(overrides) };
    worker_submit(request->runtime->disk_worker, write_file, on_written, g_memdup2(&save, sizeof(save)));
    return true;
}
