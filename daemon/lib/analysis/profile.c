#include "daemon/lib/analysis/profile.h"

#include <math.h>

#include "daemon/lib/analysis/flat.h"

/* A span that ran once is assumed to vary by this much, unless the spans inside it vary more. */
#define LONE_SPREAD 0.015
#define LONE_SPREAD_NS 5000.0

/* Welford's running mean and sum of squared deviations. */
typedef struct Moments {
    double mean, squares;
} Moments;

typedef struct Spread {
    uint64_t n;
    Moments plain, log;
    double inner_variance; /* of the total time of the spans inside */
} Spread;

struct Profile {
    SpanSink sink;
    Aggregate *paths;
    Flat *names;
    GArray *path_spreads; /* Spread, by node id */
    Spread *name_spreads; /* by name id */
    GHashTable *name_ids;
};

static void moments_add(Moments *moments, double value, double weight) {
    double deviation = value - moments->mean;
    moments->mean += deviation * weight;
    moments->squares += deviation * (value - moments->mean);
}

static void spread_add(Spread *spread, double ns, double log_ns) {
    double weight = 1 / (double)++spread->n;
    moments_add(&spread->plain, ns, weight);
    moments_add(&spread->log, log_ns, weight);
}

static Spread *path_spread(const Profile *profile, const Node *node) {
    return &g_array_index(profile->path_spreads, Spread, node->id);
}

static void on_begin(SpanSink *sink, Span *span) {
    Profile *profile = (Profile *)sink;
    profile->paths->sink.begin(&profile->paths->sink, span);
    profile->names->sink.begin(&profile->names->sink, span);
    if (profile->paths->nodes->len > profile->path_spreads->len)
        g_array_set_size(profile->path_spreads, profile->paths->nodes->len);
}

static void on_end(SpanSink *sink, Span *span) {
    Profile *profile = (Profile *)sink;
    const Node *node = span->user.pointer;
    profile->paths->sink.end(&profile->paths->sink, span);
    profile->names->sink.end(&profile->names->sink, span);
    if ((span->flags & SPAN_INCOMPLETE) || tables_thread(profile->paths->tables, span->thread)->synthetic)
        return;

    double ns = (double)span_length(span), log_ns = log(ns + 1);
    spread_add(path_spread(profile, node), ns, log_ns);
    spread_add(&profile->name_spreads[node->name], ns, log_ns);
}

static Estimate estimate_of(const Moments *moments, uint64_t n) {
    return (Estimate){ moments->mean, moments->squares / (double)(n - 1) / (double)n };
}

static Figures figures_of(const Tally *tally, const Spread *spread) {
    Figures figures = { *tally, spread->n };
    if (spread->n > 1) {
        figures.mean_ns = estimate_of(&spread->plain, spread->n);
        figures.log_ns = estimate_of(&spread->log, spread->n);
    } else if (tally->count > 0) {
        double ns = spread->n ? spread->plain.mean : (double)tally->total_ns / (double)tally->count;
        double assumed = pow(LONE_SPREAD * ns, 2) + pow(LONE_SPREAD_NS, 2);
        figures.mean_ns = (Estimate){ ns, MAX(assumed, spread->inner_variance) };
    }
    return figures;
}

/* Children have larger ids than their parents, so one pass from the end carries their variance up. */
static void sum_up(Profile *profile) {
    const GPtrArray *nodes = profile->paths->nodes;
    for (unsigned i = profile->path_spreads->len; i-- > 0;) {
        const Node *node = nodes->pdata[i];
        if (!node->parent)
            continue;
        const Spread *spread = path_spread(profile, node);
        double n = (double)spread->n;
        path_spread(profile, node->parent)->inner_variance +=
            n > 1 ? spread->plain.squares * n / (n - 1) : spread->inner_variance;
        profile->name_spreads[node->name].inner_variance += spread->inner_variance;
        g_hash_table_insert(profile->name_ids, (char *)aggregate_name(profile->paths, node),
                            GUINT_TO_POINTER(node->name));
    }
}

Profile *profile_of(Capture *capture, const Query *query, GError **error) {
    const Tables *tables = capture_tables(capture);
    g_autoptr(Profile) profile = g_new(Profile, 1);
    *profile = (Profile){
        .sink = { .begin = on_begin, .end = on_end, .ignores_args = true },
        .paths = aggregate_new(tables, false),
        .names = flat_new(tables),
        .path_spreads = g_array_new(false, true, sizeof(Spread)),
        .name_spreads = g_new0(Spread, tables_n_sites(tables)),
        .name_ids = g_hash_table_new(g_str_hash, g_str_equal),
    };
    if (!query_walk(query, capture, &profile->sink, error))
        return NULL;
    if (!profile->paths->root->first_child) {
        fail(error, "%s has no spans in the part selected; 'tracedctl info' shows what it holds",
             capture_label(capture));
        return NULL;
    }
    sum_up(profile);
    return g_steal_pointer(&profile);
}

void profile_free(Profile *profile) {
    aggregate_free(profile->paths);
    flat_free(profile->names);
    g_array_unref(profile->path_spreads);
    g_free(profile->name_spreads);
    g_hash_table_unref(profile->name_ids);
    g_free(profile);
}

const Aggregate *profile_paths(const Profile *profile) {
    return profile->paths;
}

uint32_t profile_find_name(const Profile *profile, const char *name) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(profile->name_ids, name));
}

Figures profile_path_figures(const Profile *profile, const Node *node) {
    return node ? figures_of(&node->tally, path_spread(profile, node)) : (Figures){ 0 };
}

Figures profile_name_figures(const Profile *profile, uint32_t name) {
    const FlatRow *row = name ? flat_find(profile->names, name) : NULL;
    return row ? figures_of(&row->tally, &profile->name_spreads[name]) : (Figures){ 0 };
}
