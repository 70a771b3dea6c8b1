#include "daemon/sink/flight/retention.h"

#include "daemon/lib/base/units.h"

#define RECENT_NS (3600 * NS_PER_S)
#define SIMILAR_SEVERITY 1.25

bool is_far_worse(double severity, double other) {
    return other > 0 && other != SEVERITY_OF_CRASH && severity >= 2 * other;
}

/* Old snapshots of far worse events stay for as long as old ones take no more than half the room. */
static const Snapshot *find_old(const GPtrArray *snapshots, const Snapshot *added) {
    guint n_old = 0;
    FOR_EACH_IN(const Snapshot, snapshot, snapshots) {
        if (snapshot->wall_ns > added->wall_ns - RECENT_NS)
            continue;
        if (!is_far_worse(snapshot->severity, MAX(added->severity, 1)))
            return snapshot;
        n_old++;
    }
    return n_old > snapshots->len / 2 ? snapshots->pdata[0] : NULL;
}

/*
 * Returns the newest of the snapshots that are about as mild as the mildest, because the first of a series
 * shows how the trouble began.
 */
static const Snapshot *find_mildest(const GPtrArray *snapshots, const char *cause, double min_severity) {
    const Snapshot *chosen = NULL;
    double lowest = SEVERITY_OF_CRASH;
    FOR_EACH_IN(const Snapshot, snapshot, snapshots) {
        if ((cause && g_strcmp0(snapshot->cause, cause) != 0) || snapshot->severity < min_severity)
            continue;
        lowest = MIN(lowest, snapshot->severity);
        if (snapshot->severity <= lowest * SIMILAR_SEVERITY)
            chosen = snapshot;
    }
    return chosen;
}

/* Returns the cause with the most snapshots, if it would still have as many as the new one's after giving one
 * up. */
static const char *find_commoner_cause(const GPtrArray *snapshots, const Snapshot *added) {
    g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
    const char *commonest = NULL;
    guint n_most = 0;
    FOR_EACH_IN(const Snapshot, snapshot, snapshots) {
        if (!snapshot->cause)
            continue;
        guint n = GPOINTER_TO_UINT(g_hash_table_lookup(counts, snapshot->cause)) + 1;
        g_hash_table_insert(counts, snapshot->cause, GUINT_TO_POINTER(n));
        commonest = n > n_most ? snapshot->cause : commonest;
        n_most = MAX(n_most, n);
    }
    return n_most >= GPOINTER_TO_UINT(g_hash_table_lookup(counts, added->cause)) + 2 ? commonest : NULL;
}

/* Somebody who asks for a snapshot expects the oldest to go,
 * though not a crash while there is anything else. */
static const Snapshot *choose_for_manual(const GPtrArray *snapshots) {
    FOR_EACH_IN(const Snapshot, snapshot, snapshots)
        if (snapshot->severity != SEVERITY_OF_CRASH)
            return snapshot;
    return snapshots->pdata[0];
}

const Snapshot *retention_choose(const GPtrArray *snapshots, const Snapshot *added) {
    if (snapshots->len == 0)
        return NULL;
    if (!added->cause)
        return choose_for_manual(snapshots);
    const Snapshot *old = find_old(snapshots, added);
    if (old)
        return old;
    const char *commoner = find_commoner_cause(snapshots, added);
    if (commoner)
        return find_mildest(snapshots, commoner, 0);

    /* A crash loop replaces its own snapshots, and leaves those of other causes alone. */
    if (added->severity == SEVERITY_OF_CRASH)
        return find_mildest(snapshots, added->cause, 0) ?: find_mildest(snapshots, NULL, 0);
    const Snapshot *mildest = find_mildest(snapshots, NULL, G_MINDOUBLE);
    return mildest && is_far_worse(added->severity, mildest->severity) ? mildest : NULL;
}
