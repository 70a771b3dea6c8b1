#include "daemon/lib/probes/cpu_watcher.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/ioctl.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/probes/bpf.h"
#include "daemon/lib/probes/helper_process.h"

#define ONLINE_PATH "/sys/devices/system/cpu/online"
#define INTERVAL_US 100000

typedef struct WatchedCpu {
    bool is_covered;
    int output, tasks;
} WatchedCpu;

/* The file has a list such as "0-3,8". Where it cannot be read, the kernel's refusals must tell. */
bool *cpus_online(size_t n_cpus) {
    g_autofree char *list = NULL;
    bool *is_online = g_new(bool, n_cpus);
    memset(is_online, !g_file_get_contents(ONLINE_PATH, &list, NULL, NULL), n_cpus);
    for (char *at = list; at && g_ascii_isdigit(*at); at += *at == ',') {
        size_t first = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (size_t cpu = first; cpu <= last && cpu < n_cpus; cpu++)
            is_online[cpu] = true;
    }
    return is_online;
}

static int open_into(struct perf_event_attr attributes, int cgroup_fd, size_t cpu, int buffer_fd) {
    attributes.disabled = false;
    g_auto(Descriptor) fd =
        perf_open(attributes, cgroup_fd, (int)cpu, cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0);
    return fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, buffer_fd) == 0 ? g_steal_fd(&fd) : -1;
}

static void update_cpu(const CpuWatch *watch, size_t number, WatchedCpu *cpu, bool is_online) {
    if (cpu->is_covered == is_online)
        return;
    G_GNUC_UNUSED g_auto(Descriptor) old_output = cpu->output;
    G_GNUC_UNUSED g_auto(Descriptor) old_tasks = cpu->tasks;
    *cpu = (WatchedCpu){ false, -1, -1 };
    if (!is_online)
        return;
    const int *buffers = &watch->buffer_fds[2 * number];
    cpu->tasks = watch->sees_all_tasks ? open_into(watch->tasks, -1, number, buffers[0]) : -1;
    cpu->output = open_into(watch->output, watch->cgroup_fd, number, buffers[1]);
    if (cpu->output < 0 && watch->cgroup_fd >= 0)
        cpu->output = open_into(watch->output, -1, number, buffers[1]);
    cpu->is_covered = cpu->output >= 0 && probe_bpf_set_output(watch->bpf, number, cpu->output);
}

static bool program_exists(uint32_t id) {
    g_auto(Descriptor) fd = bpf_call(BPF_PROG_GET_FD_BY_ID, &id, sizeof(id));
    return fd >= 0;
}

G_GNUC_NORETURN static void watch_cpus(const CpuWatch *watch) {
    GArray *kept =
        g_array_append_vals(g_array_new(false, false, sizeof(int)), watch->buffer_fds, 2 * watch->n_cpus);
    g_array_append_vals(kept, &(int){ probe_bpf_outputs(watch->bpf) }, 1);
    g_array_append_vals(kept, &watch->cgroup_fd, watch->cgroup_fd >= 0);
    helper_process_detach("traced-cpus", kept);
    helper_process_drop_rights(1ULL << CAP_SYS_ADMIN | 1ULL << CAP_PERFMON | 1ULL << CAP_BPF);

    WatchedCpu *cpus = g_new(WatchedCpu, watch->n_cpus);
    for (size_t i = 0; i < watch->n_cpus; i++)
        cpus[i] = (WatchedCpu){ watch->is_covered[i], -1, -1 };
    for (; program_exists(watch->program_id); g_usleep(INTERVAL_US)) {
        g_autofree bool *is_online = cpus_online(watch->n_cpus);
        for (size_t i = 0; i < watch->n_cpus; i++)
            update_cpu(watch, i, &cpus[i], is_online[i]);
    }
    _exit(0);
}

pid_t cpu_watcher_start(const CpuWatch *watch) {
    pid_t pid = fork();
    if (pid == 0)
        watch_cpus(watch);
    return pid;
}
