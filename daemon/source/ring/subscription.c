#include "daemon/source/ring/subscription.h"

#include "daemon/lib/base/limit.h"
#include "daemon/session/resume_points.h"
#include "daemon/session/session.h"
#include "daemon/source/kernel/kernel.h"
#include "daemon/source/ring/thread_recorder.h"
#include "ipc/clock.h"

/* Every site is on again, until the daemon next meets it and judges it by the sessions that there are then.
 */
static void expire_filter_results(Client *client) {
    client->control->filter_epoch++;
    for (guint i = 0; i < client->members->len; i++)
        g_array_set_size(((Member *)client->members->pdata[i])->sites, 0);
}

static unsigned free_slot(const Client *client) {
    uint64_t taken = 0;
    for (guint i = 0; i < client->members->len; i++)
        taken |= UINT64_C(1) << ((Member *)client->members->pdata[i])->slot;
    return __builtin_ctzll(~taken);
}

Member *member_new(Session *session, Client *client, bool is_new_client) {
    if (client->members->len >= limits.process_sessions)
        return NULL;

    Member *member = g_new(Member, 1);
    *member = (Member){
        .session = session,
        .client = client,
        .process = session->bookmarks ? bookmarks_process(session->bookmarks, client->row.identity) : 0,
        .slot = free_slot(client),
        .sites = g_array_new(false, true, sizeof(uint32_t)),
        .saw_everything = is_new_client && !client->hello.missed_events && filter_keeps_all(session->filter),
    };
    g_ptr_array_add(client->members, member);
    g_hash_table_add(session->members, member);
    expire_filter_results(client);
    client->control->sync_epoch++;
    member->process = kernel_share_process(member);
    member_note_process(member);
    session_count_names_of(session, client);

    if (session->status.state == PB__SESSION_STATUS__STATE__PAUSED || session->awaits_resume) {
        member_set_paused(member, true);
        member->awaits_resume = session->awaits_resume;
        if (!is_new_client)
            client->control->resumed_at = 0;
    }
    return member;
}

void member_free(Member *member) {
    while (member->taps.head)
        tap_free(member->taps.head->data);
    g_ptr_array_remove(member->client->members, member);
    g_hash_table_remove(member->session->members, member);
    expire_filter_results(member->client);
    session_note_departure(member->session, member);
    g_array_unref(member->sites);
    g_free(member);
}

uint32_t member_hold(const Member *member) {
    if (member->records_from_ns != INT64_MAX)
        return HOLD_NONE;
    return member->awaits_resume ? HOLD_UNTIL_RESUME : HOLD_ALWAYS;
}

void member_set_paused(Member *member, bool paused) {
    member->records_from_ns = paused ? INT64_MAX : 0;
    member->awaits_resume = false;
}

void member_check_resume(Member *member) {
    uint64_t resumed_at = member->awaits_resume ? member->client->control->resumed_at : 0;
    if (resumed_at == 0)
        return;
    member->awaits_resume = false;
    member->records_from_ns = (int64_t)MIN(resumed_at, INT64_MAX - 1);
    session_note_resumed_by_program(member->session);
}

static uint32_t judge(Member *member, const SiteCopy *copy) {
    Session *session = member->session;
    if (copy->is_category)
        return filter_keeps_category(session->filter, copy->site.category) ? SITE_UNSEEN : SITE_FILTERED;
    if (session->n_events_left == 0 || !filter_keeps(session->filter, &copy->site))
        return SITE_FILTERED;
    uint32_t id = tables_intern_site(session->tables, &copy->site);
    session_count_names_of(session, member->client);
    return id;
}

void members_judge_site(Client *client, uint32_t id) {
    SiteCopy copy;
    turn_check_cost(client);
    if (client->fault)
        return;
    if (!arena_view_read_site(&client->arena, client->control, id, &copy)) {
        client->fault = "a ring names a site that its table lacks";
        return;
    }

    bool is_off = true;
    for (guint i = 0; i < client->members->len; i++) {
        Member *member = client->members->pdata[i];
        if (id >= member->sites->len)
            g_array_set_size(member->sites, id + 1);
        uint32_t site = judge(member, &copy);
        g_array_index(member->sites, uint32_t, id) = site;
        is_off &= site == SITE_FILTERED;
    }
    NameEntry *entry = arena_view_at(&client->arena, copy.position, sizeof(NameEntry));
    if (is_off)
        atomic_store_explicit(&entry->filter_result, client->control->filter_epoch << 1 | 1,
                              memory_order_relaxed);
}

static uint32_t known_site(const Member *member, uint32_t id) {
    return id < member->sites->len ? g_array_index(member->sites, uint32_t, id) : SITE_UNSEEN;
}

bool member_map_site(Member *member, uint32_t *site) {
    if (*site != 0 && known_site(member, *site) == SITE_UNSEEN)
        members_judge_site(member->client, *site);
    *site = known_site(member, *site);
    return *site != SITE_FILTERED;
}

size_t member_size(const Member *member) {
    size_t size = member->sites->len * sizeof(uint32_t);
    for (const GList *link = member->taps.head; link; link = link->next) {
        const Tap *tap = link->data;
        size += sizeof(Tap) + tap->kept->len + (chunk_writer_is_empty(&tap->writer) ? 0 : CHUNK_TARGET_SIZE);
    }
    return size;
}

void member_note_process(Member *member) {
    Process row = client_row(member->client);
    row.id = member->process;
    member->process = tables_put_process(member->session->tables, &row);
    session_note_units(member->session, &row);
}

void member_take_ringless_loss(Member *member, uint64_t n_lost) {
    if (!member->ringless_tap)
        member->ringless_tap = tap_new(member, NULL);
    int64_t now_ns = monotonic_ns();
    tap_take_gap(member->ringless_tap, n_lost, now_ns, now_ns);
}

void member_flush(Member *member) {
    for (GList *link = member->taps.head; link; link = link->next) {
        Tap *tap = link->data;
        if (tap->ring)
            ring_check_thread(tap->ring);
        chunk_writer_flush(&tap->writer);
    }
}
