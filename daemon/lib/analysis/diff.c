#include "daemon/lib/analysis/diff.h"

#include <math.h>

#include "daemon/lib/base/limit.h"

#define SIGMAS 4 /* The margin is wide because one diff tests many rows. */
/* Two runs differ by this much however many calls each has. */
#define LEAST_CHANGE 0.02
#define LEAST_CHANGE_NS 20

/* A variance from few calls is itself unsure, so this is Student's t, by Fisher's expansion. */
static double sigmas_for(uint64_t n_calls) {
    double z = SIGMAS, freedom = (double)n_calls - 1;
    if (n_calls < 2)
        return z;
    return z + (pow(z, 3) + z) / (4 * freedom) +
           (5 * pow(z, 5) + 16 * pow(z, 3) + 3 * z) / (96 * freedom * freedom);
}

static bool differ(const DiffRow *row, Estimate before, Estimate after) {
    double noise = hypot(sigmas_for(row->before.n_complete) * sqrt(before.variance),
                         sigmas_for(row->after.n_complete) * sqrt(after.variance));
    return fabs(after.value - before.value) > noise;
}

static Estimate on_basis(const Figures *figures, Basis basis) {
    double count = (double)figures->tally.count;
    if (basis == BASIS_CALL)
        return figures->mean_ns;
    return (Estimate){ (double)figures->tally.total_ns, figures->mean_ns.variance * count * count };
}

/* A few preempted calls can hide a shift of all the others from the mean, but not from the logarithms. */
static double shift_of_most_calls(const DiffRow *row, Basis basis) {
    if (row->before.n_complete < 2 || row->after.n_complete < 2)
        return 0;
    Estimate before = row->before.log_ns, after = row->after.log_ns;
    if (basis == BASIS_TOTAL)
        after.value += log((double)row->after.tally.count / (double)row->before.tally.count);
    double shift = differ(row, before, after) ? expm1(after.value - before.value) : 0;
    return shift > 0 ? CLAMP(row->change, 0, shift) : CLAMP(row->change, shift, 0);
}

static double impact_of(const DiffRow *row, Basis basis) {
    const Tally *before = &row->before.tally, *after = &row->after.tally;
    bool per_call = basis == BASIS_CALL && before->count && after->count;
    double scale = per_call ? (double)after->count / (double)before->count : 1;
    return (double)after->self_ns - scale * (double)before->self_ns;
}

/* A count of samples varies by its square root. That also makes a function with few samples on one side
 * noise. */
static Estimate sampled_time(const Tally *tally) {
    double ns = (double)tally->total_ns;
    return (Estimate){ ns, ns * ns / (double)MAX(tally->count, 1) };
}

static void judge_samples(DiffRow *row) {
    Estimate before = sampled_time(&row->before.tally), after = sampled_time(&row->after.tally);
    row->before_ns = before.value;
    row->after_ns = after.value;
    row->impact_ns = impact_of(row, BASIS_TOTAL);
    bool is_in_both = row->before.tally.count && row->after.tally.count;
    row->change = is_in_both ? (after.value - before.value) / MAX(before.value, 1) : 0;
    if (!differ(row, before, after) || (is_in_both && fabs(row->change) < LEAST_CHANGE))
        return;
    row->sure_change = row->change;
    if (is_in_both)
        row->verdict = row->change > 0 ? VERDICT_SLOWER : VERDICT_FASTER;
    else
        row->verdict = row->after.tally.count ? VERDICT_NEW : VERDICT_GONE;
}

static void judge(DiffRow *row, Basis basis) {
    if (diff_row_is_sampled(row))
        return judge_samples(row);
    Estimate before = on_basis(&row->before, basis), after = on_basis(&row->after, basis);
    row->before_ns = before.value;
    row->after_ns = after.value;
    row->impact_ns = impact_of(row, basis);
    if (!row->before.tally.count || !row->after.tally.count) {
        row->verdict = row->after.tally.count ? VERDICT_NEW : VERDICT_GONE;
        return;
    }

    row->change = (after.value - before.value) / MAX(before.value, 1);
    double sure = differ(row, before, after) ? row->change : shift_of_most_calls(row, basis);
    /* A span that a capture cuts short says nothing about the time of a call. */
    bool measured = basis == BASIS_TOTAL || (row->before.n_complete && row->after.n_complete);
    if (measured && fabs(sure) >= LEAST_CHANGE && fabs(after.value - before.value) >= LEAST_CHANGE_NS) {
        row->sure_change = sure;
        row->verdict = sure > 0 ? VERDICT_SLOWER : VERDICT_FASTER;
    }
}

static DiffRow *add_row(GPtrArray *rows, const char *name, const DiffRow *parent, Figures before,
                        Figures after) {
    DiffRow *row = g_new(DiffRow, 1);
    *row = (DiffRow){ name, parent, parent ? parent->depth + 1 : 1, before, after };
    g_ptr_array_add(rows, row);
    return row;
}

static void list_names(GPtrArray *rows, const Profile *before, const Profile *after,
                       Figures (*figures_of)(const Profile *profile, uint32_t name)) {
    const Tables *old = profile_paths(before)->tables, *new = profile_paths(after)->tables;
    for (uint32_t id = 1; id < tables_n_sites(old); id++) {
        const char *name = tables_site(old, id)->name;
        Figures figures = figures_of(before, id);
        if (figures.tally.count)
            add_row(rows, name, NULL, figures, figures_of(after, profile_find_name(after, name)));
    }
    for (uint32_t id = 1; id < tables_n_sites(new); id++) {
        const char *name = tables_site(new, id)->name;
        Figures figures = figures_of(after, id);
        if (figures.tally.count && !figures_of(before, profile_find_name(before, name)).tally.count)
            add_row(rows, name, NULL, (Figures){ 0 }, figures);
    }
}

static const Node *next_listed(const Node *node, const Node *root) {
    return node->depth < limits.diff_depth ? node_next(node, root) : node_after(node, root);
}

static void list_paths(GPtrArray *rows, const Profile *before, const Profile *after) {
    const Aggregate *old = profile_paths(before), *new = profile_paths(after);
    g_autofree DiffRow **new_rows = g_new0(DiffRow *, new->nodes->len);
    /* These two are indexed by depth, along the path that is being visited. */
    g_autofree const Node **counterparts = g_new0(const Node *, limits.diff_depth + 1);
    g_autofree const DiffRow **above = g_new0(const DiffRow *, limits.diff_depth + 1);
    counterparts[0] = new->root;

    for (const Node *node = old->root->first_child; node; node = next_listed(node, old->root)) {
        const char *name = aggregate_name(old, node);
        const Node *counterpart = counterparts[node->depth - 1];
        counterpart = counterparts[node->depth] =
            counterpart ? aggregate_find(new, counterpart, node->kind, profile_find_name(after, name)) : NULL;
        DiffRow *row = add_row(rows, name, above[node->depth - 1], profile_path_figures(node),
                               profile_path_figures(counterpart));
        above[node->depth] = row;
        if (counterpart)
            new_rows[counterpart->id] = row;
    }
    for (const Node *node = new->root->first_child; node; node = next_listed(node, new->root))
        if (!new_rows[node->id])
            new_rows[node->id] = add_row(rows, aggregate_name(new, node), new_rows[node->parent->id],
                                         (Figures){ 0 }, profile_path_figures(node));
}

static int changes_first(const void *left, const void *right) {
    const DiffRow *a = *(DiffRow *const *)left, *b = *(DiffRow *const *)right;
    if ((a->verdict == VERDICT_NOISE) != (b->verdict == VERDICT_NOISE))
        return a->verdict == VERDICT_NOISE ? 1 : -1;
    return (fabs(a->impact_ns) < fabs(b->impact_ns)) - (fabs(a->impact_ns) > fabs(b->impact_ns));
}

static void judge_all(GPtrArray *rows, Basis basis) {
    for (unsigned i = 0; i < rows->len; i++)
        judge(rows->pdata[i], basis);
    g_ptr_array_sort(rows, changes_first);
}

Diff *diff_new(const Profile *before, const Profile *after, Basis basis) {
    Diff *diff = g_new(Diff, 1);
    *diff = (Diff){ g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free) };
    list_names(diff->names, before, after, profile_name_figures);
    list_names(diff->names, before, after, profile_function_figures);
    list_paths(diff->paths, before, after);
    judge_all(diff->names, basis);
    judge_all(diff->paths, basis);
    return diff;
}

void diff_free(Diff *diff) {
    g_ptr_array_unref(diff->names);
    g_ptr_array_unref(diff->paths);
    g_free(diff);
}

bool diff_row_exceeds(const DiffRow *row, double percent) {
    return row->verdict == VERDICT_SLOWER && row->sure_change * 100 > percent + 1e-9;
}
