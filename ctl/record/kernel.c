#include "ctl/record/kernel.h"

#include <fcntl.h>
#include <inttypes.h>

#include "ctl/cli/cli.h"
#include "ctl/record/calls/libraries.h"
#include "daemon/lib/base/io.h"
#include "daemon/lib/base/procfs_maps.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/tables.h"
#include "daemon/lib/probes/probe_scope.h"
#include "daemon/lib/probes/targets.h"
#include "daemon/lib/symbols/frames.h"

#define DEFAULT_MAX_PROBES 64
/* Not a round number, so that it does not keep step with a program's own timers. */
#define DEFAULT_SAMPLE_HZ 997
#define MAX_LISTINGS 4

#define AT(field) offsetof(KernelSetup, field)

const Option kernel_options[] = {
    { "sched", 0, OPTION_FLAG, AT(sched), NULL, "split each span into running, preempted and blocked time" },
    { "sample", 0, OPTION_COUNT, AT(sample_hz), "HZ", "sample stacks this often per second of CPU time" },
    { NULL },
};

const Option probe_options[] = {
    { "probe", 0, OPTION_LIST, AT(patterns), "[FILE:]GLOB",
      "time the calls of these functions, with uprobes; may repeat" },
    { "probe-args", 0, OPTION_COUNT, AT(wanted.n_arguments), "N", "record their first N integer arguments" },
    { "probe-result", 0, OPTION_FLAG, AT(wanted.result), NULL, "record their integer result" },
    { "probe-confine", 0, OPTION_CHOICE, AT(confinement), "auto|always|never",
      "slow no other process, but miss later children (auto: if it cannot fork)" },
    { "max-probes", 0, OPTION_COUNT, AT(max_probes), "N", "refuse to probe more functions than this (64)" },
    { "list-probes", 0, OPTION_FLAG, AT(lists_probes), NULL,
      "print what --probe matches, and record nothing" },
    { "json", 0, OPTION_FLAG, AT(as_json), NULL, "print that list as JSON" },
    { NULL },
};

static void close_events(KernelSetup *setup) {
    g_clear_pointer(&setup->perf, perf_free);
    g_clear_pointer(&setup->plan, message_free);
}

void kernel_setup_clear(KernelSetup *setup) {
    close_events(setup);
    g_clear_pointer(&setup->pids, g_array_unref);
    options_clear(probe_options, setup);
}

bool kernel_setup_check(const KernelSetup *setup, GError **error) {
    if (setup->sample_hz > MAX_SAMPLE_HZ)
        return fail_usage(error, "--sample takes a rate from 1 to %d", MAX_SAMPLE_HZ);
    if (setup->wanted.n_arguments > MAX_PROBE_ARGUMENTS)
        return fail_usage(error, "--probe-args takes at most %d, the arguments that are passed in registers",
                          MAX_PROBE_ARGUMENTS);
    if (!setup->patterns &&
        (setup->wanted.n_arguments || setup->wanted.result || setup->confinement || setup->lists_probes))
        return fail_usage(error, "say which functions to probe, with --probe GLOB");
    return !setup->as_json || setup->lists_probes || fail_usage(error, "--json goes with --list-probes");
}

bool kernel_setup_is_wanted(const KernelSetup *setup) {
    return setup->sched || setup->sample_hz || setup->patterns;
}

static bool find_targets(KernelSetup *setup, const SessionSpec *spec, GError **error) {
    g_clear_pointer(&setup->pids, g_array_unref);
    setup->pids = targets_find(spec);
    if (setup->pids->len > 0)
        return true;
    if (spec->pids)
        return fail(error, "there is no process %s", (char *)spec->pids->pdata[0]);
    if (spec->units)
        return fail(error,
                    "no process runs in the unit '%s'; start it, or choose a process with --pid or --name",
                    (char *)spec->units->pdata[0]);
    return fail(
        error,
        "no such process is running; kernel events follow only those that run now, and their children");
}

/* LIBRARY_LOADED if any target has it, else LIBRARY_UNKNOWN if any may. */
static Library library_in_targets(const KernelSetup *setup) {
    Library verdict = LIBRARY_ABSENT;
    for (guint i = 0; i < setup->pids->len && verdict != LIBRARY_LOADED; i++) {
        Library library = procfs_find_library(g_array_index(setup->pids, pid_t, i));
        verdict = library == LIBRARY_LOADED || library == LIBRARY_UNKNOWN ? library : verdict;
    }
    return verdict;
}

bool kernel_setup_list_probes(KernelSetup *setup, const SessionSpec *spec, GError **error) {
    g_autoptr(GPtrArray) binaries = find_targets(setup, spec, error) ? binaries_of(setup->pids, error) : NULL;
    g_autoptr(GPtrArray) matches = binaries ? matches_find(setup->patterns, binaries, error) : NULL;
    if (!matches)
        return false;
    for (guint i = 0; i < matches->len; i++)
        match_analyse(matches->pdata[i]);
    matches_print(matches, setup->as_json);
    return true;
}

static bool check_threads(const KernelSetup *setup, GError **error) {
    bool allowed = perf_check_threads(error);
    for (guint i = 0; allowed && i < setup->pids->len; i++)
        allowed = perf_check_process(g_array_index(setup->pids, pid_t, i), error);
    return allowed;
}

static void say_left_out(const char *what, const GError *cause) {
    cli_say("warning: going on without %s: %s", what, cause->message);
}

void kernel_setup_sample_if_needed(KernelSetup *setup, const SessionSpec *spec) {
    if (setup->patterns || setup->sample_hz || spec->all || !find_targets(setup, spec, NULL))
        return;
    Library library = library_in_targets(setup);
    g_autoptr(GError) refusal = NULL;
    if (library == LIBRARY_UNKNOWN && !setup->sched && !check_threads(setup, &refusal))
        cli_say("the target is recorded only if it uses libtraced, since it cannot be sampled: %s",
                refusal->message);
    if (library != LIBRARY_ABSENT)
        return;
    setup->sample_hz = DEFAULT_SAMPLE_HZ;
    cli_say(
        "the target does not use libtraced, so its stacks are sampled instead, at %d Hz; --probe times its functions",
        DEFAULT_SAMPLE_HZ);
}

static void begin_plan(KernelSetup *setup) {
    Plan *plan = setup->plan = message_new(&pb__kernel_plan__descriptor);
    PB_SET(plan, sched, setup->sched);
    PB_SET(plan, sample_period_ns, setup->sample_hz ? NS_PER_S / setup->sample_hz : 0);
    /* Probes alone need no event for each thread. */
    PB_SET(plan, sees_all_tasks, !setup->sched && !setup->sample_hz);

    GString *summary = g_string_new(setup->sched ? " --sched" : "");
    if (setup->sample_hz)
        g_string_append_printf(summary, " --sample %" PRIu64, setup->sample_hz);
    for (guint i = 0; setup->patterns && i < setup->patterns->len; i++)
        g_string_append_printf(summary, " --probe %s", (char *)setup->patterns->pdata[i]);
    plan->summary = g_strchug(g_string_free(summary, false));
    setup->perf = perf_new(plan);
}

static bool open_probes(KernelSetup *setup, const GPtrArray *binaries, GError **error) {
    g_autoptr(GPtrArray) matches = matches_find(setup->patterns, binaries, error);
    if (!matches)
        return false;
    uint64_t limit = setup->max_probes ?: DEFAULT_MAX_PROBES;
    if (matches->len > limit)
        return fail(error,
                    "--probe matches %u functions, and the limit is %" PRIu64
                    "; see them with --list-probes, and narrow it or raise --max-probes",
                    matches->len, limit);

    g_auto(Descriptor) cgroup = targets_open_cgroup(setup->pids);
    return perf_prepare(setup->perf, true, cgroup, error) &&
           reach_choose(setup->perf, setup->pids, binaries, matches, setup->confinement, error) &&
           probes_open(setup->perf, setup->plan, matches, setup->wanted, error);
}

static bool open_new_threads(KernelSetup *setup, GHashTable *opened, GError **error) {
    for (guint i = 0; i < setup->pids->len; i++) {
        g_autoptr(GArray) tids = procfs_tids(g_array_index(setup->pids, pid_t, i));
        for (guint j = 0; j < tids->len; j++) {
            pid_t tid = g_array_index(tids, pid_t, j);
            if (g_hash_table_add(opened, GINT_TO_POINTER(tid)) &&
                !perf_add_thread(setup->perf, tid, false, error))
                return false;
        }
    }
    return true;
}

/* A thread inherits its parent's events, unless it began before they were open. So the listing is repeated.
 */
static bool open_threads(KernelSetup *setup, const SessionSpec *spec, GError **error) {
    if (setup->plan->sees_all_tasks)
        return perf_add_thread(setup->perf, -1, false, error) && find_targets(setup, spec, error);
    g_autoptr(GHashTable) opened = g_hash_table_new(NULL, NULL);
    for (guint i = 0, n_before = G_MAXUINT; i < MAX_LISTINGS && n_before != g_hash_table_size(opened); i++) {
        n_before = g_hash_table_size(opened);
        if (!open_new_threads(setup, opened, error) || !find_targets(setup, spec, error))
            return false;
    }
    return true;
}

static void describe_targets(KernelSetup *setup) {
    for (guint i = 0; i < setup->pids->len; i++) {
        pid_t pid = g_array_index(setup->pids, pid_t, i);
        Pb__TargetProcess *target = target_describe(pid);
        if (target && !perf_reaches(setup->perf, pid))
            PB_SET(setup->plan, misses_process, true);
        if (target && setup->sample_hz)
            frames_add_mappings(target);
        if (target)
            PB_APPEND(setup->plan, processes, target);
    }
}

/* Takes back the options that cannot be met, as long as something is left to record. */
static bool drop_the_refused(KernelSetup *setup, const SessionSpec *spec, GError **error) {
    g_autoptr(GError) for_all = NULL;
    g_autoptr(GError) for_probes = NULL;
    if (find_targets(setup, spec, &for_all)) {
        check_threads(setup, &for_all);
        if (setup->patterns)
            perf_check_probes(&for_probes);
    }
    const GError *cause = for_probes ?: for_all;
    if (!cause)
        return true;
    bool has_other_events = !for_all && (setup->sched || setup->sample_hz);
    if (!has_other_events && library_in_targets(setup) == LIBRARY_ABSENT)
        return fail(error, "%s", cause->message);

    say_left_out(has_other_events ? "probes" : "kernel events", cause);
    g_clear_pointer(&setup->patterns, g_ptr_array_unref);
    setup->sched &= has_other_events;
    setup->sample_hz *= has_other_events;
    return true;
}

bool kernel_setup_open(KernelSetup *setup, const SessionSpec *spec, GError **error) {
    if (kernel_setup_is_wanted(setup) && !drop_the_refused(setup, spec, error))
        return false;
    if (!kernel_setup_is_wanted(setup))
        return true;

    begin_plan(setup);
    g_autoptr(GPtrArray) binaries = NULL;
    if ((setup->patterns || setup->sample_hz) && !(binaries = binaries_of(setup->pids, error)))
        return false;
    for (guint i = 0; setup->sample_hz && i < binaries->len; i++)
        frames_add_file(setup->plan, binaries->pdata[i]);
    if (!(setup->patterns ? open_probes(setup, binaries, error)
                          : perf_prepare(setup->perf, false, -1, error)) ||
        !open_threads(setup, spec, error))
        return false;
    describe_targets(setup);
    return true;
}

size_t kernel_setup_n_processes(const KernelSetup *setup) {
    return setup->plan ? setup->plan->n_processes : 0;
}

bool kernel_setup_hand_over(KernelSetup *setup, Connection *connection, const char *session, GError **error) {
    if (!setup->perf)
        return true;
    g_autoptr(Reply) reply = perf_hand_over(setup->perf, connection, session, error);
    close_events(setup);
    return reply;
}

/* Naming these at once serves snapshots too, which are not completed afterwards. */
static void add_files_of_command(Plan *plan, const char *command) {
    g_autofree char *program = g_find_program_in_path(command);
    g_autoptr(GPtrArray) paths = libraries_linked_with(program);
    g_ptr_array_add(paths, g_steal_pointer(&program));
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *path = paths->pdata[i] ? realpath(paths->pdata[i], NULL) : NULL;
        g_autoptr(Binary) binary = path ? binary_new(open(path, O_RDONLY | O_CLOEXEC), path, getpid()) : NULL;
        if (binary)
            frames_add_file(plan, binary);
    }
}

/* Until its exec the child is a copy of us, and is no part of the recording. */
static void describe_child(Plan *plan, pid_t pid) {
    Pb__TargetProcess *target = target_describe(pid);
    if (!target)
        return;
    for (size_t i = 0; i < target->n_threads; i++)
        target->threads[i]->has_is_running = false;
    PB_APPEND(plan, processes, target);
}

static bool follow_child(Launch *launch, pid_t pid, GError **error) {
    KernelSetup *setup = launch->context;
    begin_plan(setup);
    PB_SET(setup->plan, is_for_command, true);
    g_autoptr(GError) cause = NULL;
    if (!perf_prepare(setup->perf, false, -1, &cause) || !perf_add_thread(setup->perf, pid, true, &cause)) {
        say_left_out("kernel events", cause);
        close_events(setup);
        return true;
    }
    if (setup->sample_hz && launch->output_path)
        add_files_of_command(setup->plan, launch->command[0]);
    describe_child(setup->plan, pid);
    return kernel_setup_hand_over(setup, launch->connection, LAUNCH_SESSION, error);
}

void kernel_setup_follow(KernelSetup *setup, Launch *launch) {
    launch->before_exec = kernel_setup_is_wanted(setup) ? follow_child : NULL;
    launch->context = setup;
}

bool kernel_setup_complete(const KernelSetup *setup, int capture_fd, GError **error) {
    return !setup->sample_hz || frames_name_late_files(capture_fd, error);
}
