#include "daemon/lib/analysis/explain/follower.h"

#include "daemon/lib/analysis/explain/critical_path.h"
#include "daemon/lib/base/limit.h"

#define MAX_CLUES 512 /* from the spans inside one leg */
#define MAX_OPEN_FLOWS 262144
#define BATCH_NS 20000 /* flows that one span takes within this time are worked on together */

/* Trails are charged whenever they have grown by this many steps; a leg or a flow counts as several. */
#define STEP_BUDGET (1 << 19)
#define STEPS_PER_LEG 32
#define STEPS_PER_FLOW 4

/* A flow that a leg has sent. Several legs may share a thread, and so a flow. */
typedef struct Handover Handover;
struct Handover {
    uint64_t id;
    uint32_t pick;
    Leg *sender; /* valid while the pick has a trail */
    Node *origin;
    int64_t ns;
    Handover *next;
};

typedef struct Track {
    GPtrArray *legs; /* those that follow this thread now */
    GArray *endings; /* the indexes of the async picks that end on it, by time; or NULL */
    unsigned next_ending;
} Track;

struct Follower {
    const Tables *tables;
    const GArray *picks;
    Measure measure;
    Ledger *ledger;
    Features *features;
    Trail **trails; /* by pick: NULL before and after its time */
    bool *charged;  /* by pick */
    uint32_t n_tracks;
    Track *tracks;         /* by thread */
    GHashTable *handovers; /* by id */
    int64_t now_ns;
    size_t n_new_steps;
};

static const Pick *pick_at(const Follower *follower, uint32_t index) {
    return &g_array_index(follower->picks, Pick, index);
}

static Node *innermost(const Leg *leg) {
    return leg->stack->pdata[leg->stack->len - 1];
}

static int64_t last_step_ns(const Leg *leg) {
    return leg->steps->len ? g_array_index(leg->steps, Step, leg->steps->len - 1).ns : INT64_MIN;
}

/* Times that the program chose may run backwards; steps never do. */
static void add_step(Follower *follower, Leg *leg, int64_t ns, Activity activity, bool enters) {
    Step step = { MAX(ns, last_step_ns(leg)), innermost(leg)->id, activity, enters };
    g_array_append_val(leg->steps, step);
    follower->n_new_steps++;
}

static void add_clue(Follower *follower, Leg *leg, uint32_t site, const Value *value) {
    Clue clue;
    size_t limit = leg->stack->len > 1 ? MAX_CLUES : 2 * MAX_CLUES; /* the outermost's arguments come last */
    if (leg->clues->len < limit &&
        features_read(follower->features, innermost(leg)->name, site, value, &clue)) {
        g_array_append_val(leg->clues, clue);
        follower->n_new_steps++;
    }
}

static void watch(Follower *follower, Leg *leg) {
    g_ptr_array_add(follower->tracks[leg->thread].legs, leg);
    follower->n_new_steps += STEPS_PER_LEG;
}

static void unwatch(Follower *follower, Leg *leg) {
    g_ptr_array_remove_fast(follower->tracks[leg->thread].legs, leg);
}

static void end_leg(Follower *follower, Leg *leg, int64_t ns) {
    leg->end_ns = MAX(ns, last_step_ns(leg));
    unwatch(follower, leg);
}

/* NULL once the pick has been charged. */
static Trail *trail_of(Follower *follower, uint32_t index) {
    if (follower->trails[index] || follower->charged[index])
        return follower->trails[index];
    Trail *trail = follower->trails[index] = trail_new(pick_at(follower, index), index);
    Leg *root = trail_root(trail);
    g_ptr_array_add(root->stack, ledger_top(follower->ledger));
    add_step(follower, root, trail->pick->begin_ns, ACTIVITY_SELF, true);
    return trail;
}

static void take_up(Follower *follower, Leg *leg, uint32_t site, int64_t ns) {
    Node *node = ledger_child(follower->ledger, leg->origin, tables_name_id(follower->tables, site));
    ledger_note_hop(follower->ledger, node, leg->thread, leg->trail->pick->slow);
    g_ptr_array_add(leg->stack, node);
    leg->taken_ns = ns;
    add_step(follower, leg, leg->sent_ns, ACTIVITY_QUEUED, false);
    add_step(follower, leg, ns, ACTIVITY_SELF, true);
}

static void enter(Follower *follower, Leg *leg, const Happening *begin) {
    if (leg->stack->len == 0) {
        take_up(follower, leg, begin->site, begin->ns);
        return;
    }
    uint32_t name = tables_name_id(follower->tables, begin->site);
    g_ptr_array_add(leg->stack, ledger_child(follower->ledger, innermost(leg), name));
    leg->has_called = true;
    add_step(follower, leg, begin->ns, ACTIVITY_SELF, true);
}

static void leave(Follower *follower, Leg *leg, int64_t ns) {
    if (leg->stack->len > 1) {
        g_ptr_array_remove_index(leg->stack, leg->stack->len - 1);
        add_step(follower, leg, ns, ACTIVITY_SELF, false);
    } else if (leg->parent || follower->measure == MEASURE_LENGTH) {
        end_leg(follower, leg, ns);
    } else if (innermost(leg) != ledger_between(follower->ledger)) {
        leg->stack->pdata[0] = ledger_between(follower->ledger);
        add_step(follower, leg, ns, ACTIVITY_SELF, true);
    }
}

static void free_handovers(void *first) {
    for (Handover *handover = first, *next; handover; handover = next) {
        next = handover->next;
        g_free(handover);
    }
}

static void send_flow(Follower *follower, Leg *leg, uint64_t id, int64_t ns) {
    if (g_hash_table_size(follower->handovers) >= MAX_OPEN_FLOWS || ns > leg->trail->pick->end_ns)
        return;
    Handover *handover = g_new(Handover, 1), *first = g_hash_table_lookup(follower->handovers, &id);
    *handover = (Handover){ id, leg->trail->index, leg, innermost(leg), ns, first ? first->next : NULL };
    if (first)
        first->next = handover;
    else
        g_hash_table_add(follower->handovers, handover);
    follower->n_new_steps += STEPS_PER_FLOW;
}

static void take_flow_out(Follower *follower, Leg *leg, const Happening *out) {
    if (leg->trail->senders->len < limits.flow_jobs)
        g_ptr_array_add(leg->trail->senders, innermost(leg));
    send_flow(follower, leg, out->number, out->ns);
}

/* If a leg above the sender still runs on this thread, the flow is the answer that it was waiting for. */
static bool take_reply(const Handover *handover, uint32_t thread) {
    Leg *receiver = handover->sender;
    while (receiver && (receiver->thread != thread || receiver->end_ns != NOT_YET))
        receiver = receiver->parent;
    if (!receiver || (!receiver->parent && receiver->trail->pick->async))
        return false;
    for (Leg *leg = handover->sender; leg != receiver; leg = leg->parent)
        leg->replied_ns = handover->ns;
    g_ptr_array_remove_fast(receiver->trail->senders, handover->origin);
    return true;
}

/* A span that takes one job after another is done with each when it takes the next. */
static void end_previous_jobs(Follower *follower, uint32_t thread, int64_t ns) {
    GPtrArray *legs = follower->tracks[thread].legs;
    for (unsigned i = legs->len; i-- > 0;) {
        Leg *leg = legs->pdata[i];
        if (leg->parent && leg->stack->len == 1 && (leg->has_called || ns - BATCH_NS > leg->taken_ns))
            end_leg(follower, leg, leg->has_called ? last_step_ns(leg) : ns);
    }
}

static bool is_current(const Follower *follower, const Handover *handover, int64_t ns) {
    return follower->trails[handover->pick] && ns < pick_at(follower, handover->pick)->end_ns;
}

static void receive_flow(Follower *follower, uint32_t thread, const Happening *in) {
    const Handover *first = g_hash_table_lookup(follower->handovers, &in->number);
    bool reply = false;
    for (const Handover *handover = first; handover; handover = handover->next)
        reply |= follower->trails[handover->pick] && take_reply(handover, thread);
    if (reply)
        return;

    end_previous_jobs(follower, thread, in->ns);
    for (const Handover *handover = first; handover; handover = handover->next) {
        Trail *trail = follower->trails[handover->pick];
        if (!is_current(follower, handover, in->ns) || trail->legs->len == limits.flow_jobs ||
            handover->sender->n_hops == limits.flow_hops)
            continue;
        Leg *leg = trail_add_leg(trail, handover->sender, thread);
        leg->origin = handover->origin;
        leg->sent_ns = handover->ns;
        watch(follower, leg);
        if (in->site != NO_SITE)
            take_up(follower, leg, in->site, in->ns);
    }
}

/* The trail of the next async pick to end on this thread. */
static Trail *next_to_end(Follower *follower, Track *track, int64_t ns) {
    for (; track->endings && track->next_ending < track->endings->len; track->next_ending++) {
        uint32_t index = g_array_index(track->endings, uint32_t, track->next_ending);
        if (pick_at(follower, index)->end_ns > ns)
            return pick_at(follower, index)->begin_ns <= ns ? trail_of(follower, index) : NULL;
    }
    return NULL;
}

/* With no flow to follow, an async span's work is taken to be the last span to begin where it ends. */
static void guess_leg(Follower *follower, uint32_t thread, int64_t ns) {
    Trail *trail = next_to_end(follower, &follower->tracks[thread], ns);
    if (!trail || trail->legs->len > 2)
        return;
    Leg *root = trail_root(trail), *leg = trail->legs->len == 2 ? trail->legs->pdata[1] : NULL;
    if (leg ? !leg->guessed || leg->end_ns == NOT_YET : root->thread == thread && root->end_ns == NOT_YET)
        return;

    leg = leg ?: trail_add_leg(trail, root, thread);
    leg_reset(leg);
    leg->guessed = true;
    leg->origin = ledger_top(follower->ledger);
    leg->sent_ns = trail->pick->begin_ns;
    watch(follower, leg);
}

/* The next instance on a thread ends a period, and the part that an async span has in its first thread. */
static void end_root(Follower *follower, Leg *root, const Happening *next) {
    if (root->trail->pick->async != (next->kind == HAPPENING_ASYNC_BEGIN))
        return;
    g_ptr_array_set_size(root->stack, 1);
    if (root->trail->pick->async)
        add_step(follower, root, next->ns, ACTIVITY_SELF, false);
    end_leg(follower, root, next->ns);
}

static void begin_trail(Follower *follower, uint32_t index) {
    Trail *trail = trail_of(follower, index);
    if (!trail)
        return;
    watch(follower, trail_root(trail));
    /* Programs often use a request's one id for its async span and its flows. */
    if (trail->pick->async)
        send_flow(follower, trail_root(trail), trail->pick->async_id, trail->pick->begin_ns);
}

static void follow(Follower *follower, Leg *leg, const Happening *happening) {
    HappeningKind kind = happening->kind;
    bool begins = kind == HAPPENING_BEGIN || kind == HAPPENING_INSTANCE;
    /* The span around an async span's begin is not part of it, and nor are its arguments. */
    bool around = !leg->parent && leg->stack->len == 1 && leg->trail->pick->async;

    if (!leg->parent && (kind == HAPPENING_INSTANCE || kind == HAPPENING_ASYNC_BEGIN))
        end_root(follower, leg, happening);
    else if (begins)
        enter(follower, leg, happening);
    else if (leg->stack->len == 0)
        return;
    else if (kind == HAPPENING_END)
        leave(follower, leg, happening->ns);
    else if (kind == HAPPENING_ACTIVITY && !around)
        add_step(follower, leg, happening->ns, (Activity)happening->number, false);
    else if (kind == HAPPENING_MARK || (kind == HAPPENING_ARG && !around))
        add_clue(follower, leg, happening->site, kind == HAPPENING_ARG ? &happening->value : NULL);
    else if (kind == HAPPENING_FLOW_OUT)
        take_flow_out(follower, leg, happening);
}

static bool is_complete(const Follower *follower, const Trail *trail) {
    return follower->now_ns >= pick_horizon(trail->pick) &&
           (trail->pick->async || trail_root(trail)->end_ns != NOT_YET);
}

static void drop_trail(Follower *follower, Trail *trail) {
    for (unsigned i = 0; i < trail->legs->len; i++)
        unwatch(follower, trail->legs->pdata[i]);
    follower->trails[trail->index] = NULL;
    follower->charged[trail->index] = true;
    trail_free(trail);
}

static gboolean is_stale(void *first, G_GNUC_UNUSED void *value, void *context) {
    const Follower *follower = context;
    for (const Handover *handover = first; handover; handover = handover->next)
        if (follower->trails[handover->pick])
            return false;
    return true;
}

/* An instance too large to hold is charged piece by piece. */
static void charge_piece(Follower *follower, Trail *trail) {
    bool independent = follower->now_ns == INT64_MAX;
    trail_charge(trail, follower->ledger, independent ? last_step_ns(trail_root(trail)) : follower->now_ns);
}

static void charge(Follower *follower, bool all) {
    size_t n_open = 0;
    for (unsigned i = 0; i < follower->picks->len; i++)
        if (follower->trails[i] && (all || is_complete(follower, follower->trails[i])))
            trail_count_handovers(follower->trails[i], follower->ledger);
        else
            n_open += follower->trails[i] != NULL;

    for (unsigned i = 0; i < follower->picks->len; i++) {
        Trail *trail = follower->trails[i];
        if (trail && (all || is_complete(follower, trail))) {
            trail_charge(trail, follower->ledger, INT64_MAX);
            trail_testify(trail, follower->features);
            drop_trail(follower, trail);
        } else if (trail && trail_n_steps(trail) * n_open > STEP_BUDGET) {
            charge_piece(follower, trail);
        }
    }
    g_hash_table_foreach_remove(follower->handovers, is_stale, follower);
    follower->n_new_steps = 0;
}

void follower_take(Follower *follower, uint32_t thread, const Happening *happening) {
    HappeningKind kind = happening->kind;
    if (G_UNLIKELY(follower->n_new_steps > STEP_BUDGET))
        charge(follower, false);
    if (kind == HAPPENING_FLOW_OUT)
        g_hash_table_remove(follower->handovers, &happening->number);
    else if (kind == HAPPENING_BEGIN && follower->tracks[thread].endings)
        guess_leg(follower, thread, happening->ns);

    GPtrArray *legs = follower->tracks[thread].legs;
    for (unsigned i = legs->len; i-- > 0;) {
        Leg *leg = legs->pdata[i];
        const Pick *pick = leg->trail->pick;
        if (leg->parent ? happening->ns > pick_horizon(pick) : pick->async && happening->ns > pick->end_ns)
            unwatch(follower, leg);
        else
            follow(follower, leg, happening);
    }

    if (kind == HAPPENING_FLOW_IN)
        receive_flow(follower, thread, happening);
    else if ((kind == HAPPENING_INSTANCE || kind == HAPPENING_ASYNC_BEGIN) && happening->number != NO_PICK)
        begin_trail(follower, happening->number);
}

void follower_take_async_args(Follower *follower, uint32_t pick, const Arg *args, uint32_t n_args) {
    Trail *trail = trail_of(follower, pick);
    Clue clue;
    for (uint32_t i = 0; trail && i < n_args; i++)
        if (features_read(follower->features, ledger_top(follower->ledger)->name, args[i].key, &args[i].value,
                          &clue))
            g_array_append_val(trail_root(trail)->clues, clue);
}

void follower_advance(Follower *follower, int64_t ns) {
    follower->now_ns = ns;
}

void follower_finish(Follower *follower) {
    charge(follower, true);
}

Measure follower_measure(const Follower *follower) {
    return follower->measure;
}

static int earliest_end_first(const void *left, const void *right, void *follower) {
    int64_t a = pick_at(follower, *(const uint32_t *)left)->end_ns;
    int64_t b = pick_at(follower, *(const uint32_t *)right)->end_ns;
    return (a > b) - (a < b);
}

static void list_endings(Follower *follower) {
    for (uint32_t i = 0; i < follower->picks->len; i++) {
        const Pick *pick = pick_at(follower, i);
        if (!pick->async || pick->end_thread >= follower->n_tracks)
            continue;
        Track *track = &follower->tracks[pick->end_thread];
        track->endings = track->endings ?: g_array_new(false, false, sizeof(uint32_t));
        g_array_append_val(track->endings, i);
    }
    for (uint32_t i = 0; i < follower->n_tracks; i++)
        if (follower->tracks[i].endings)
            g_array_sort_with_data(follower->tracks[i].endings, earliest_end_first, follower);
}

Follower *follower_new(const Tables *tables, const GArray *picks, Measure measure, Ledger *ledger,
                       Features *features) {
    Follower *follower = g_new(Follower, 1);
    *follower = (Follower){
        .tables = tables,
        .picks = picks,
        .measure = measure,
        .ledger = ledger,
        .features = features,
        .trails = g_new0(Trail *, picks->len),
        .charged = g_new0(bool, picks->len),
        .n_tracks = tables_n_threads(tables),
        .tracks = g_new0(Track, tables_n_threads(tables)),
        .handovers = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_handovers, NULL),
        .now_ns = INT64_MAX,
    };
    for (uint32_t i = 0; i < follower->n_tracks; i++)
        follower->tracks[i].legs = g_ptr_array_new();
    list_endings(follower);
    return follower;
}

void follower_free(Follower *follower) {
    for (unsigned i = 0; i < follower->picks->len; i++)
        g_clear_pointer(&follower->trails[i], trail_free);
    for (uint32_t i = 0; i < follower->n_tracks; i++) {
        g_ptr_array_unref(follower->tracks[i].legs);
        g_clear_pointer(&follower->tracks[i].endings, g_array_unref);
    }
    g_hash_table_unref(follower->handovers);
    g_free(follower->tracks);
    g_free(follower->trails);
    g_free(follower->charged);
    g_free(follower);
}
