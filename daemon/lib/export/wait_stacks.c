#include "daemon/lib/export/wait_stacks.h"

#include "daemon/lib/analysis/waits/wait_totals.h"
#include "daemon/lib/capture/stacks.h"

struct WaitStacks {
    WaitTotals *totals;
    Tables *tables;
    uint32_t *sites; /* the name of each total */
};

WaitStacks *wait_stacks_new(Capture *capture, const Query *query, GError **error) {
    g_autoptr(WaitStacks) stacks = g_new(WaitStacks, 1);
    *stacks = (WaitStacks){ wait_totals_collect(capture, query, false, error), tables_new() };
    g_autoptr(GBytes) packed = tables_pack(capture_tables(capture));
    if (!stacks->totals ||
        !tables_unpack(stacks->tables, g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), error))
        return NULL;
    if (stacks->totals->all->len == 0) {
        fail(error, "found no waits in %s; record with --sched or --why", capture_label(capture));
        return NULL;
    }

    stacks->sites = g_new(uint32_t, stacks->totals->all->len);
    for (unsigned i = 0; i < stacks->totals->all->len; i++) {
        g_autofree char *label = wait_total_label(stacks->tables, stacks->totals->all->pdata[i]);
        g_autofree char *name = g_strconcat("[", label, "]", NULL);
        Site site = PB__SITE__INIT;
        site.kind = PB__SITE__KIND__FRAME;
        site.name = name;
        stacks->sites[i] = tables_intern_site(stacks->tables, &site);
    }
    return g_steal_pointer(&stacks);
}

void wait_stacks_free(WaitStacks *stacks) {
    if (!stacks)
        return;
    wait_totals_free(stacks->totals);
    tables_free(stacks->tables);
    g_free(stacks->sites);
    g_free(stacks);
}

const Tables *wait_stacks_tables(const WaitStacks *stacks) {
    return stacks->tables;
}

void wait_stacks_walk(const WaitStacks *stacks, SpanSink *sink) {
    static const uint32_t no_frames[STACK_MAX_DEPTH];
    for (unsigned i = 0; sink->sample && i < stacks->totals->all->len; i++) {
        const WaitTotal *total = stacks->totals->all->pdata[i];
        Backtrace sites;
        stack_sites(stacks->tables, total->stack, &sites);
        uint32_t leaf = MIN(sites.depth, STACK_MAX_DEPTH - 1);
        sites.ids[leaf] = stacks->sites[i];
        sink->sample(sink, &(Moment){ 0 },
                     &(StackSample){ total->total_ns, leaf + 1, sites.ids, no_frames, .order = i + 1 });
    }
    if (sink->gap && stacks->totals->n_lost > 0)
        sink->gap(sink, &(Moment){ 0 }, 0, stacks->totals->n_lost);
}
