#include "daemon/lib/analysis/explain/attribution.h"

#include "daemon/lib/base/limit.h"

#define LEAST_SHARE 0.005 /* of a cause that is listed */
#define MATTERS_FROM 0.1  /* the part of one instance's excess from which a cause matters to it */
#define NOTED_FROM 0.02   /* the same for what is remembered, which leaves room for charging in pieces */
#define DOMINANT 0.8      /* the part of a cause that lets one kind of change stand for all of it */
#define RARELY_CALLED 0.02
#define SIBLINGS_SCANNED 4 /* before the hash table is asked */

typedef struct Account {
    double ns[N_ACTIVITIES][N_GROUPS], calls[N_GROUPS]; /* means per instance */
    int64_t unposted_ns[N_ACTIVITIES];
    uint64_t unposted_calls;
    bool touched;
    Handovers handovers;
    uint32_t hop_thread;
} Account;

/* An amount of time in one path and activity. */
typedef struct Entry {
    uint32_t path;
    Activity activity;
    double ns;
} Entry;

struct Ledger {
    const Selection *selection;
    double weight[N_GROUPS];
    Aggregate *paths;
    Node *top, *between;
    GArray *accounts; /* Account, by node id */
    GArray *touched;  /* the ids of the accounts with something unposted */
    GArray **entries; /* by pick: the large Entry of a slow one */
    GArray *ranked;   /* Entry, holding the extra time */
};

static const Pick *pick_at(const Ledger *ledger, uint32_t index) {
    return &g_array_index(ledger->selection->picks, Pick, index);
}

static Account *account_of(const Ledger *ledger, uint32_t path) {
    return &g_array_index(ledger->accounts, Account, path);
}

static Node *add_path(Ledger *ledger, Node *parent, NodeKind kind, uint32_t name) {
    Node *node = aggregate_child(ledger->paths, parent, kind, name);
    if (node->id >= ledger->accounts->len)
        g_array_set_size(ledger->accounts, node->id + 1);
    return node;
}

Ledger *ledger_new(const Tables *tables, uint32_t name, const Selection *selection) {
    Ledger *ledger = g_new(Ledger, 1);
    *ledger = (Ledger){
        .selection = selection,
        .paths = aggregate_new(tables, false),
        .accounts = g_array_new(false, true, sizeof(Account)),
        .touched = g_array_new(false, false, sizeof(uint32_t)),
        .entries = g_new(GArray *, selection->picks->len),
        .ranked = g_array_new(false, false, sizeof(Entry)),
    };
    /* The two share their name, so only their kinds keep them apart. */
    ledger->top = add_path(ledger, ledger->paths->root, NODE_SPAN, name);
    ledger->between = add_path(ledger, ledger->paths->root, NODE_FRAME, name);
    for (unsigned i = 0; i < selection->picks->len; i++) {
        ledger->weight[pick_group(pick_at(ledger, i))] += pick_at(ledger, i)->weight;
        ledger->entries[i] = g_array_new(false, false, sizeof(Entry));
    }
    return ledger;
}

void ledger_free(Ledger *ledger) {
    for (unsigned i = 0; i < ledger->selection->picks->len; i++)
        g_array_unref(ledger->entries[i]);
    g_free(ledger->entries);
    aggregate_free(ledger->paths);
    g_array_unref(ledger->accounts);
    g_array_unref(ledger->touched);
    g_array_unref(ledger->ranked);
    g_free(ledger);
}

Node *ledger_top(const Ledger *ledger) {
    return ledger->top;
}

Node *ledger_between(const Ledger *ledger) {
    return ledger->between;
}

Node *ledger_child(Ledger *ledger, Node *parent, uint32_t name) {
    if (parent->name == name)
        return parent;
    Node *child = parent->first_child;
    for (int i = 0; child && i < SIBLINGS_SCANNED; i++, child = child->next)
        if (child->name == name)
            return child;
    if (ledger->accounts->len < limits.explain_paths)
        return add_path(ledger, parent, NODE_SPAN, name);
    return aggregate_find(ledger->paths, parent, NODE_SPAN, name) ?: parent;
}

void ledger_note_hop(Ledger *ledger, const Node *node, uint32_t thread, bool slow) {
    Account *account = account_of(ledger, node->id);
    if (node != ledger->top && (slow || !account->hop_thread))
        account->hop_thread = thread;
}

Handovers *ledger_handovers(const Ledger *ledger, const Node *node) {
    return &account_of(ledger, node->id)->handovers;
}

void ledger_charge(Ledger *ledger, uint32_t path, Activity activity, int64_t ns, bool is_call) {
    Account *account = account_of(ledger, path);
    if (!account->touched)
        g_array_append_val(ledger->touched, path);
    account->touched = true;
    account->unposted_ns[activity] += ns;
    account->unposted_calls += is_call;
}

static double excess_of(const Ledger *ledger, const Pick *pick) {
    return (double)pick_length(pick) - ledger->selection->overview.mean_ns[GROUP_TYPICAL];
}

static void post_account(Ledger *ledger, uint32_t path, uint32_t index) {
    const Pick *pick = pick_at(ledger, index);
    Group group = pick_group(pick);
    double part = pick->weight / ledger->weight[group];

    Account *account = account_of(ledger, path);
    for (Activity activity = 0; activity < N_ACTIVITIES; activity++) {
        Entry entry = { path, activity, (double)account->unposted_ns[activity] };
        account->ns[activity][group] += part * entry.ns;
        account->unposted_ns[activity] = 0;
        if (pick->slow && entry.ns > NOTED_FROM * excess_of(ledger, pick))
            g_array_append_val(ledger->entries[index], entry);
    }
    account->calls[group] += part * (double)account->unposted_calls;
    account->unposted_calls = 0;
    account->touched = false;
}

void ledger_post(Ledger *ledger, uint32_t pick) {
    for (unsigned i = 0; i < ledger->touched->len; i++)
        post_account(ledger, g_array_index(ledger->touched, uint32_t, i), pick);
    g_array_set_size(ledger->touched, 0);
}

/* What a cause adds to one slow pick, or 0 if that is too little to matter. */
static double added_to(const Ledger *ledger, const Entry *cause, uint32_t pick) {
    const GArray *entries = ledger->entries[pick];
    double ns = -account_of(ledger, cause->path)->ns[cause->activity][GROUP_TYPICAL];
    for (unsigned i = 0; i < entries->len; i++) {
        const Entry *entry = &g_array_index(entries, Entry, i);
        if (entry->path == cause->path && entry->activity == cause->activity)
            ns += entry->ns;
    }
    return ns >= MATTERS_FROM * excess_of(ledger, pick_at(ledger, pick)) ? ns : 0;
}

static double reach_of(const Ledger *ledger, const Entry *cause) {
    double weight = 0;
    for (unsigned i = 0; i < ledger->selection->picks->len; i++)
        if (pick_at(ledger, i)->slow && added_to(ledger, cause, i) > 0)
            weight += pick_at(ledger, i)->weight;
    return weight / ledger->weight[GROUP_SLOW];
}

/* How much of the extra time would the added calls take, were each as long as a typical one? */
static Change change_of(const Cause *cause) {
    const double *calls = cause->calls;
    if (calls[GROUP_SLOW] > 0 && calls[GROUP_TYPICAL] <= RARELY_CALLED * MIN(calls[GROUP_SLOW], 1))
        return CHANGE_ONLY_IN_SLOW;
    if (calls[GROUP_SLOW] <= calls[GROUP_TYPICAL])
        return CHANGE_SLOWER_CALLS;
    double growth = calls[GROUP_SLOW] / calls[GROUP_TYPICAL] - 1;
    double part = growth * cause->ns[GROUP_TYPICAL] / cause->extra_ns;
    if (part >= DOMINANT)
        return CHANGE_MORE_CALLS;
    return part <= 1 - DOMINANT && growth < 1 ? CHANGE_SLOWER_CALLS : CHANGE_MORE_AND_SLOWER_CALLS;
}

static Cause describe(const Ledger *ledger, const Entry *entry, double whole_ns) {
    const Account *account = account_of(ledger, entry->path);
    const Node *node = ledger->paths->nodes->pdata[entry->path];
    Cause cause = {
        .path = g_array_set_size(g_array_new(false, false, sizeof(PathPart)), node->depth),
        .activity = entry->activity,
        .extra_ns = entry->ns,
        .share = entry->ns / whole_ns,
        .reach = reach_of(ledger, entry),
    };
    memcpy(cause.ns, account->ns[entry->activity], sizeof(cause.ns));
    memcpy(cause.calls, account->calls, sizeof(cause.calls));
    cause.change = change_of(&cause);
    for (; node->depth > 0; node = node->parent) {
        g_array_index(cause.path, PathPart, node->depth - 1) =
            (PathPart){ aggregate_name(ledger->paths, node), account_of(ledger, node->id)->hop_thread };
        cause.between = node == ledger->between;
    }
    return cause;
}

static int largest_first(const void *left, const void *right) {
    const Entry *a = left, *b = right;
    return (a->ns < b->ns) - (a->ns > b->ns);
}

/* Shares are of all that grew, so they add up to 1 even where other paths shrank. */
void ledger_rank(Ledger *ledger, size_t max_causes, GArray *causes) {
    double whole_ns = 0;
    for (uint32_t path = 0; path < ledger->accounts->len; path++)
        for (Activity activity = 0; activity < N_ACTIVITIES; activity++) {
            const double *ns = account_of(ledger, path)->ns[activity];
            Entry entry = { path, activity, ns[GROUP_SLOW] - ns[GROUP_TYPICAL] };
            if (entry.ns <= 0)
                continue;
            g_array_append_val(ledger->ranked, entry);
            whole_ns += entry.ns;
        }
    g_array_sort(ledger->ranked, largest_first);

    const Entry *ranked = (Entry *)ledger->ranked->data;
    size_t n = 0;
    for (; n < MIN(ledger->ranked->len, max_causes); n++) {
        if (ranked[n].ns < LEAST_SHARE * MIN(whole_ns, 10 * ranked[0].ns))
            break;
        Cause cause = describe(ledger, &ranked[n], whole_ns);
        g_array_append_val(causes, cause);
    }
    g_array_set_size(ledger->ranked, n);
}

int ledger_main_cause(const Ledger *ledger, uint32_t pick) {
    int best = -1;
    double best_ns = 0;
    for (unsigned i = 0; i < ledger->ranked->len; i++) {
        double ns = added_to(ledger, &g_array_index(ledger->ranked, Entry, i), pick);
        if (ns > best_ns) {
            best = (int)i;
            best_ns = ns;
        }
    }
    return best;
}
