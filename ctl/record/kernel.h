/* --probe, --sched and --sample: from the options to the descriptors in the daemon's hands. */
#pragma once

#include "ctl/record/launch.h"
#include "daemon/lib/probes/probes.h"

typedef struct KernelSetup {
    bool sched;
    uint64_t sample_hz;
    GPtrArray *patterns;
    Wanted wanted;
    uint64_t max_probes;
    int confinement; /* Confinement */
    bool lists_probes, as_json;

    GArray *pids;
    Plan *plan;
    Perf *perf; /* NULL while there is nothing to hand over */
} KernelSetup;

/* --sched and --sample; and those about probes, which need a process that runs already. */
extern const Option kernel_options[];
extern const Option probe_options[];

void kernel_setup_clear(KernelSetup *setup);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KernelSetup, kernel_setup_clear)

bool kernel_setup_check(const KernelSetup *setup, GError **error);
bool kernel_setup_is_wanted(const KernelSetup *setup);
bool kernel_setup_list_probes(KernelSetup *setup, const SessionSpec *spec, GError **error);
/* Turns to sampling, and says so, if nothing else would record the selected processes. */
void kernel_setup_sample_if_needed(KernelSetup *setup, const SessionSpec *spec);
/*
 * Opens the events on the running processes. What the kernel will not give is left out with a warning if a
 * target has the library, and is an error if nothing at all would be recorded.
 */
bool kernel_setup_open(KernelSetup *setup, const SessionSpec *spec, GError **error);
size_t kernel_setup_n_processes(const KernelSetup *setup);
/* Gives them to a session that has been started. */
bool kernel_setup_hand_over(KernelSetup *setup, Connection *connection, const char *session, GError **error);

/* Instead of those two, for a command: follows it from its exec on. */
void kernel_setup_follow(KernelSetup *setup, Launch *launch);
/* Completes a capture that a private daemon has written. */
bool kernel_setup_complete(const KernelSetup *setup, int capture_fd, GError **error);
