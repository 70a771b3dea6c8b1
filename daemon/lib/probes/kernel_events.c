#include "daemon/lib/probes/kernel_events.h"

#include <inttypes.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/capture/tables.h"
#include "daemon/lib/probes/probes.h"
#include "daemon/lib/probes/static_probes.h"
#include "daemon/lib/probes/targets.h"

#define DEFAULT_MAX_PROBES 64
#define MAX_TEXT_SIZE 4096
#define ALL_TEXTS_SIZE                                                                                       \
    7168 /* With a hit's other data, this fits the largest record that the daemon reads.                     \
          */

void kernel_events_clear(KernelEvents *events) {
    g_clear_pointer(&events->perf, perf_free);
    g_clear_pointer(&events->plan, message_free);
}

static void begin_plan(KernelEvents *events, const KernelSpec *spec) {
    Plan *plan = events->plan = message_new(&pb__kernel_plan__descriptor);
    PB_SET(plan, sched, spec->sched || spec->why);
    PB_SET(plan, sample_period_ns, kernel_spec_period_ns(spec));
    /* Probes alone need no event for each thread. */
    PB_SET(plan, sees_all_tasks, !kernel_spec_needs_sampler(spec));

    GString *summary = g_string_new(spec->why ? " --why" : "");
    g_string_append(summary, spec->sched ? " --sched" : "");
    if (spec->sample_hz)
        g_string_append_printf(summary, " --sample %" PRIu64, spec->sample_hz);
    for (guint i = 0; spec->patterns && i < spec->patterns->len; i++)
        g_string_append_printf(summary, " --probe %s", (char *)spec->patterns->pdata[i]);
    plan->summary = g_strchug(g_string_free(summary, false));
    events->perf = perf_new(plan);
}

static bool open_probes(KernelEvents *events, const KernelSpec *spec, const GArray *pids,
                        const GPtrArray *binaries, Decoder *decode, GPtrArray *warnings, GError **error) {
    g_autoptr(GPtrArray) matches = matches_find(spec->patterns, binaries, error);
    g_autoptr(GPtrArray) statics = matches ? static_probes_find(spec->patterns, binaries, error) : NULL;
    if (!statics)
        return false;
    g_autoptr(GPtrArray) probed = g_ptr_array_new();
    guint n = matches->len;
    for (guint i = 0; i < statics->len; i++) {
        n += static_probes_first_with_name(statics, statics->pdata[i]) == i;
        g_ptr_array_add(probed, (void *)((StaticProbe *)statics->pdata[i])->binary);
    }
    uint64_t limit = spec->max_probes ?: DEFAULT_MAX_PROBES;
    if (n > limit)
        return fail(error,
                    "--probe matches %u %s, and the limit is %" PRIu64
                    "; see them with --list-probes, and narrow it or raise --max-probes",
                    n, statics->len ? "probes" : "functions", limit);
    for (guint i = 0; i < matches->len; i++) {
        match_analyse(matches->pdata[i], decode);
        g_ptr_array_add(probed, (void *)((Match *)matches->pdata[i])->binary);
    }

    PB_SET(events->plan, text_size,
           MIN(MAX_TEXT_SIZE, ALL_TEXTS_SIZE / MAX(__builtin_popcountll(spec->wanted.texts), 1)));
    g_auto(Descriptor) cgroup = targets_open_cgroup(pids);
    return perf_prepare(events->perf, true, cgroup, error) &&
           probe_scope_choose(events->perf, pids, binaries, probed, spec->confinement, warnings, error) &&
           probes_open(events->perf, events->plan, matches, statics, spec->wanted, warnings, error);
}

static bool follow_thread(void *perf, pid_t tid, GError **error) {
    return perf_add_thread(perf, tid, false, error);
}

/* Returns the processes that are followed. */
static GArray *open_threads(KernelEvents *events, const SessionSpec *selection, GError **error) {
    if (!events->plan->sees_all_tasks)
        return targets_follow_threads(selection, follow_thread, events->perf, error);
    return perf_add_thread(events->perf, -1, false, error) ? targets_find(selection, error) : NULL;
}

static void describe_targets(KernelEvents *events, const GArray *pids) {
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        Pb__TargetProcess *target = target_describe(pid);
        if (!target)
            continue;
        if (!perf_probes_process(events->perf, pid))
            PB_SET(events->plan, misses_process, true);
        PB_APPEND(events->plan, processes, target);
    }
}

bool kernel_events_open(KernelEvents *events, const KernelSpec *spec, const SessionSpec *selection,
                        Decoder *decode, GPtrArray *warnings, GError **error) {
    begin_plan(events, spec);
    g_autoptr(GArray) pids = targets_find(selection, error);
    g_autoptr(GPtrArray) binaries = NULL;
    if (!pids || (spec->patterns && !(binaries = binaries_of(pids, error))))
        return false;
    bool has_buffers = spec->patterns ? open_probes(events, spec, pids, binaries, decode, warnings, error)
                                      : perf_prepare(events->perf, false, -1, error);
    g_autoptr(GArray) followed = has_buffers ? open_threads(events, selection, error) : NULL;
    if (followed)
        describe_targets(events, followed);
    return followed;
}

bool kernel_events_follow(KernelEvents *events, const KernelSpec *spec, pid_t child, GError **error) {
    begin_plan(events, spec);
    PB_SET(events->plan, is_for_command, true);
    Pb__TargetProcess *target = target_describe(child);
    if (target)
        PB_APPEND(events->plan, processes, target);
    return perf_prepare(events->perf, false, -1, error) && perf_add_thread(events->perf, child, true, error);
}
