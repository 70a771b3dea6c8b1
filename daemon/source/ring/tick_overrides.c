#include "daemon/source/ring/tick_overrides.h"

#include "daemon/lib/base/units.h"
#include "daemon/runtime/log.h"

#define N_CACHED_MATCHES 1024
/*
 * A cached match lasts this long, so that the end of the process or thread that an override is tied to
 * gets noticed.
 */
#define MATCH_LIFE_NS (100 * NS_PER_MS)

/*
 * The overrides that apply to one site on one thread are cached, so that names are not compared at every
 * tick.
 */
typedef struct CachedMatch {
    const Ring *ring;
    uint32_t site, tid;
    char thread[THREAD_NAME_SIZE];
    int64_t made_ns;
    const TickOverride *budget, *every; /* those that decide each, or NULL */
} CachedMatch;

static void override_free(void *override) {
    pb__tick_override__free_unpacked(override, NULL);
}

static TickOverride *override_copy(const TickOverride *override) {
    g_autofree uint8_t *packed = g_malloc(pb__tick_override__get_packed_size(override));
    return pb__tick_override__unpack(NULL, pb__tick_override__pack(override, packed), packed);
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

TickOverrides *tick_overrides_new(const Clients *clients) {
    const char *folder = clients->runtime->settings.state_dir;
    TickOverrides *overrides = g_new(TickOverrides, 1);
    *overrides = (TickOverrides){ clients, folder ? g_build_filename(folder, "ticks", NULL) : NULL,
                                  g_ptr_array_new_with_free_func(override_free) };
    if (overrides->path)
        load(overrides, overrides->path);
    return overrides;
}

GBytes *tick_overrides_pack(const TickOverrides *overrides) {
    Pb__StoredTickOverrides stored = PB__STORED_TICK_OVERRIDES__INIT;
    stored.n_overrides = overrides->list->len;
    stored.overrides = (TickOverride **)overrides->list->pdata;
    uint8_t *packed = g_malloc(pb__stored_tick_overrides__get_packed_size(&stored) + 1);
    return g_bytes_new_take(packed, pb__stored_tick_overrides__pack(&stored, packed));
}

void tick_overrides_free(TickOverrides *overrides) {
    if (!overrides)
        return;
    g_ptr_array_unref(overrides->list);
    g_free(overrides->matches);
    g_free(overrides->path);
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
static bool is_for_another(const TickOverrides *overrides, const TickOverride *override, const Ring *ring) {
    const Client *chosen = clients_find(overrides->clients, (pid_t) override->pid);
    if (!chosen || chosen->row.identity != override->identity)
        return false;
    return chosen != ring->client ||
           (override->tid && override->tid != ring->host_tid && has_thread(chosen, override->tid));
}

static CachedMatch find_match(const TickOverrides *overrides, Ring *ring, uint32_t site) {
    CachedMatch match = { ring, site, ring->host_tid, .made_ns = ring->cursor.ns };
    memcpy(match.thread, ring->name, sizeof(match.thread));
    Client *client = ring->client;
    SiteCopy copy;
    if (!arena_view_read_site(&client->arena, client->control, site, &copy))
        return match;

    g_autofree char *process = g_utf8_make_valid(client_row(client).name, -1);
    Ticker who = { copy.site.name, ring->name, process, (char *)process_service(&client->row),
                   .uid = client->peer.uid };
    for (guint i = 0; i < overrides->list->len; i++) {
        const TickOverride *override = overrides->list->pdata[i];
        if (!tick_override_names(override, &who) || is_for_another(overrides, override, ring))
            continue;
        match.budget = override->has_budget_ns ? override : match.budget;
        match.every = override->has_every ? override : match.every;
    }
    return match;
}

void tick_overrides_apply(TickOverrides *overrides, Ring *ring, Event *tick) {
    uint32_t site = tick->site;
    tick->site = 0;
    if (overrides->list->len == 0)
        return;
    MAIN_LOCK_GUARD;
    if (!overrides->matches)
        overrides->matches = g_new0(CachedMatch, N_CACHED_MATCHES);
    CachedMatch *match = &overrides->matches[(ring->host_tid * 31 + site) % N_CACHED_MATCHES];
    if (match->ring != ring || match->site != site || match->tid != ring->host_tid ||
        memcmp(match->thread, ring->name, sizeof(match->thread)) != 0 ||
        (uint64_t)ring->cursor.ns - match->made_ns > MATCH_LIFE_NS)
        *match = find_match(overrides, ring, site);
    if (match->budget)
        tick->id = match->budget->budget_ns;
    if (match->every)
        tick->count = match->every->every;
}

gboolean tick_overrides_have_same_target(const void *a, const void *b) {
    const TickOverride *first = a, *second = b;
    return first->uid == second->uid && first->identity == second->identity && first->tid == second->tid &&
           g_str_equal(first->unit, second->unit) && g_str_equal(first->process, second->process) &&
           tick_names_equal(first->thread, second->thread) && tick_names_equal(first->tick, second->tick);
}

static TickOverride *take_out(TickOverrides *overrides, const TickOverride *like) {
    g_clear_pointer(&overrides->matches, g_free);
    guint position;
    if (!g_ptr_array_find_with_equal_func(overrides->list, like, tick_overrides_have_same_target, &position))
        return NULL;
    return g_ptr_array_steal_index(overrides->list, position);
}

void tick_overrides_reset(TickOverrides *overrides, const TickOverride *like) {
    override_free(take_out(overrides, like));
}

void tick_overrides_set(TickOverrides *overrides, const TickOverride *given) {
    TickOverride merged = *given, *former = take_out(overrides, given);
    merged.base.n_unknown_fields = 0;
    if (former && former->has_budget_ns && !merged.has_budget_ns)
        PB_SET(&merged, budget_ns, former->budget_ns);
    if (former && former->has_every && !merged.has_every)
        PB_SET(&merged, every, former->every);
    g_ptr_array_add(overrides->list, override_copy(&merged));
    override_free(former);
}
