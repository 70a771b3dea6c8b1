#include "daemon/source/ring/tick_overrides.h"

#include "daemon/client/ring_reader.h"
#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/tick_override.h"
#include "daemon/runtime/log.h"

#define MAX_TEXT_LENGTH (NAME_MAX_LENGTH + sizeof(CUT_MARK))
#define N_VERDICTS 1024
/* How long it takes to notice that a process or thread which an override was tied to has gone. */
#define VERDICT_LIFE_NS (100 * NS_PER_MS)

/* What holds for one site on one thread, so that names are not compared at every tick. */
typedef struct Verdict {
    const Ring *ring;
    uint32_t site, tid;
    char thread[THREAD_NAME_SIZE];
    int64_t made_ns;
    const TickOverride *budget, *every; /* those that decide each, or NULL */
} Verdict;

struct TickOverrides {
    Daemon *daemon;
    GPtrArray *list; /* oldest first; a later one wins */
    Verdict *verdicts;
};

typedef struct Save {
    Call *call;
    char *path;
    GBytes *contents;
    GError *error;
} Save;

static void override_free(void *override) {
    pb__tick_override__free_unpacked(override, NULL);
}

static TickOverride *override_copy(const TickOverride *override) {
    g_autofree uint8_t *packed = g_malloc(pb__tick_override__get_packed_size(override));
    return pb__tick_override__unpack(NULL, pb__tick_override__pack(override, packed), packed);
}

static char *file_path(const Daemon *daemon) {
    return daemon->settings.state_dir ? g_build_filename(daemon->settings.state_dir, "ticks", NULL) : NULL;
}

static void load(TickOverrides *overrides, const char *path) {
    g_autofree char *contents = NULL;
    g_autoptr(GError) error = NULL;
    size_t size;
    Pb__StoredTickOverrides *stored = g_file_get_contents(path, &contents, &size, &error)
                                          ? pb__stored_tick_overrides__unpack(NULL, size, (uint8_t *)contents)
                                          : NULL;
    if (!stored && !g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        log_line(LOG_ERR, "cannot read %s, so what 'tracedctl ticks set' changed must be set again", path);
    for (size_t i = 0; stored && i < stored->n_overrides; i++)
        g_ptr_array_add(overrides->list, override_copy(stored->overrides[i]));
    pb__stored_tick_overrides__free_unpacked(stored, NULL);
}

TickOverrides *tick_overrides_new(Daemon *daemon) {
    TickOverrides *overrides = g_new(TickOverrides, 1);
    *overrides = (TickOverrides){ daemon, g_ptr_array_new_with_free_func(override_free) };
    g_autofree char *path = file_path(daemon);
    if (path)
        load(overrides, path);
    return overrides;
}

void tick_overrides_free(TickOverrides *overrides) {
    if (!overrides)
        return;
    g_ptr_array_unref(overrides->list);
    g_free(overrides->verdicts);
    g_free(overrides);
}

static bool has_thread(const Client *client, int64_t tid) {
    for (guint i = 0; i < client->rings->len; i++) {
        const Ring *ring = client->rings->pdata[i];
        if (ring->host_tid == tid && !ring->exited)
            return true;
    }
    return false;
}

/* While the process or thread that was singled out lives, its namesakes are left alone. */
static bool is_for_another(const TickOverride *override, const Ring *ring) {
    const Client *chosen =
        g_hash_table_lookup(ring->client->daemon->clients_by_pid, GINT_TO_POINTER(override->pid));
    if (!chosen || chosen->row.identity != override->identity)
        return false;
    return chosen != ring->client ||
           (override->tid && override->tid != ring->host_tid && has_thread(chosen, override->tid));
}

static Verdict judge(const TickOverrides *overrides, Ring *ring, uint32_t site) {
    Verdict verdict = { ring, site, ring->host_tid, .made_ns = ring->cursor.ns };
    memcpy(verdict.thread, ring->name, sizeof(verdict.thread));
    Client *client = ring->client;
    SiteCopy copy;
    if (!arena_view_read_site(&client->arena, client->control, site, &copy))
        return verdict;

    g_autofree char *process = g_utf8_make_valid(client_row(client).name, -1);
    Ticker who = { copy.site.name, ring->name, process, (char *)process_service(&client->row),
                   .uid = client->peer.uid };
    for (guint i = 0; i < overrides->list->len; i++) {
        const TickOverride *override = overrides->list->pdata[i];
        if (!tick_override_names(override, &who) || is_for_another(override, ring))
            continue;
        verdict.budget = override->has_budget_ns ? override : verdict.budget;
        verdict.every = override->has_every ? override : verdict.every;
    }
    return verdict;
}

void tick_overrides_apply(TickOverrides *overrides, Ring *ring, uint32_t site, Event *tick) {
    if (overrides->list->len == 0)
        return;
    if (!overrides->verdicts)
        overrides->verdicts = g_new0(Verdict, N_VERDICTS);
    Verdict *verdict = &overrides->verdicts[(ring->host_tid * 31 + site) % N_VERDICTS];
    if (verdict->ring != ring || verdict->site != site || verdict->tid != ring->host_tid ||
        memcmp(verdict->thread, ring->name, sizeof(verdict->thread)) != 0 ||
        (uint64_t)ring->cursor.ns - verdict->made_ns > VERDICT_LIFE_NS)
        *verdict = judge(overrides, ring, site);
    if (verdict->budget)
        tick->id = verdict->budget->budget_ns;
    if (verdict->every)
        tick->count = verdict->every->every;
}

static gboolean has_same_target(const void *a, const void *b) {
    const TickOverride *first = a, *second = b;
    return first->uid == second->uid && first->identity == second->identity && first->tid == second->tid &&
           g_str_equal(first->unit, second->unit) && g_str_equal(first->process, second->process) &&
           tick_names_equal(first->thread, second->thread) && tick_names_equal(first->tick, second->tick);
}

static TickOverride *take_out(GPtrArray *list, const TickOverride *like) {
    guint position;
    return g_ptr_array_find_with_equal_func(list, like, has_same_target, &position)
               ? g_ptr_array_steal_index(list, position)
               : NULL;
}

/* What the new one does not say stays as it was. */
static void put(GPtrArray *list, const TickOverride *given) {
    TickOverride merged = *given, *former = take_out(list, given);
    merged.base.n_unknown_fields = 0;
    if (former && former->has_budget_ns && !merged.has_budget_ns)
        PB_SET(&merged, budget_ns, former->budget_ns);
    if (former && former->has_every && !merged.has_every)
        PB_SET(&merged, every, former->every);
    g_ptr_array_add(list, override_copy(&merged));
    override_free(former);
}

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

static bool check_room(const GPtrArray *list, const Pb__Request *request, GError **error) {
    size_t n = request->n_set_ticks;
    for (size_t i = 0; i < request->n_set_ticks && n <= limits.tick_settings; i++) {
        n = request->n_set_ticks;
        for (guint j = 0; j < list->len; j++) {
            const TickOverride *held = list->pdata[j];
            n += held->uid == request->set_ticks[i]->uid && !has_same_target(held, request->set_ticks[i]);
        }
    }
    return n <= limits.tick_settings ||
           fail(
               error,
               "a user can have %s tick settings; remove some with 'tracedctl ticks reset', or raise the daemon's --max-tick-settings",
               format_count(limits.tick_settings).text);
}

static void reply_with_overrides(Call *call) {
    const GPtrArray *list = call->daemon->tick_overrides->list;
    Pb__Reply reply = PB__REPLY__INIT;
    g_autofree TickOverride **shown = reply.tick_overrides = g_new(TickOverride *, list->len);
    for (guint i = 0; i < list->len; i++)
        if (may_touch(call->peer, list->pdata[i]))
            shown[reply.n_tick_overrides++] = list->pdata[i];
    call_reply(call, &reply, -1);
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
    g_free(save->path);
    g_bytes_unref(save->contents);
    save->call->daemon->n_busy--;
    if (error)
        call_fail(save->call, error);
    else
        reply_with_overrides(save->call);
}

static void save_and_reply(const TickOverrides *overrides, Call *call) {
    Pb__StoredTickOverrides stored = PB__STORED_TICK_OVERRIDES__INIT;
    stored.n_overrides = overrides->list->len;
    stored.overrides = (TickOverride **)overrides->list->pdata;
    uint8_t *packed = g_malloc(pb__stored_tick_overrides__get_packed_size(&stored) + 1);
    Save save = { call, file_path(call->daemon),
                  g_bytes_new_take(packed, pb__stored_tick_overrides__pack(&stored, packed)) };
    call->daemon->n_busy++;
    worker_submit(call->daemon->disk_worker, write_file, on_written, g_memdup2(&save, sizeof(save)));
}

bool handle_ticks(Call *call, GError **error) {
    TickOverrides *overrides = call->daemon->tick_overrides;
    const Pb__Request *request = call->request;
    if (!check_overrides(call->peer, request->set_ticks, request->n_set_ticks, error) ||
        !check_overrides(call->peer, request->reset_ticks, request->n_reset_ticks, error) ||
        !check_room(overrides->list, request, error))
        return false;
    if (request->n_set_ticks + request->n_reset_ticks == 0) {
        reply_with_overrides(call);
        return true;
    }

    g_clear_pointer(&overrides->verdicts, g_free);
    for (size_t i = 0; i < request->n_reset_ticks; i++)
        override_free(take_out(overrides->list, request->reset_ticks[i]));
    for (size_t i = 0; i < request->n_set_ticks; i++)
        put(overrides->list, request->set_ticks[i]);
    save_and_reply(overrides, call);
    return true;
}
