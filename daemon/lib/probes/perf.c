#include "daemon/lib/probes/perf.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/tables.h"
#include "daemon/lib/probes/bpf.h"
#include "daemon/lib/probes/cpu_watcher.h"
#include "daemon/lib/probes/targets.h"
#include "ipc/message.h"

#define UPROBE_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"
#define SEMAPHORE_SHIFT 32
#define KERNEL_ENOTSUPP 524

/* These sizes are for one CPU. With many CPUs, or little right to lock memory, the buffers are smaller. */
#define PROBE_BUFFER_SIZE (8 * MIB)
#define THREAD_BUFFER_SIZE (2 * MIB)
#define TASK_BUFFER_SIZE (512 * KIB) /* A thread's events report only forks, execs and exits. */
#define MIN_BUFFER_SIZE (64 * KIB)
#define FULL_SIZE_CPUS 16

typedef struct perf_event_attr Attributes;

typedef struct CpuBuffer {
    int cpu;
    void *mapping;
} CpuBuffer;

struct Perf {
    Plan *plan;
    GArray *fds;     /* There is one descriptor for each event of the plan. */
    GArray *buffers; /* There is one CpuBuffer for each buffer of the plan. */
    int cgroup_fd;
    bool *is_online; /* This has a flag for each CPU. */
    struct rlimit file_limit;

    uint64_t registers;
    ProbeBpf *bpf; /* Where this is NULL, each probe is an event on each CPU. */
    uint32_t program_id;
    GArray *link_fds; /* The plan counts these. */
    GArray *pids;     /* Links are bound to these processes; 0 stands for all. */
};

Perf *perf_new(Plan *plan) {
    Perf *perf = g_new(Perf, 1);
    *perf = (Perf){ plan, g_array_new(false, false, sizeof(int)),
                    g_array_new(false, false, sizeof(CpuBuffer)), -1 };
    perf->link_fds = g_array_new(false, false, sizeof(int));
    perf->pids = g_array_append_vals(g_array_new(false, false, sizeof(pid_t)), &(pid_t){ 0 }, 1);
    getrlimit(RLIMIT_NOFILE, &perf->file_limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ perf->file_limit.rlim_max, perf->file_limit.rlim_max });
    return perf;
}

static void drop_buffers_from(Perf *perf, size_t first) {
    Plan *plan = perf->plan;
    while (plan->n_buffers > first) {
        plan->n_buffers--;
        munmap(g_array_index(perf->buffers, CpuBuffer, plan->n_buffers).mapping,
               getpagesize() + plan->buffers[plan->n_buffers]->size);
        message_free(plan->buffers[plan->n_buffers]);
    }
    g_array_set_size(perf->buffers, first);
}

static void drop_events_from(Perf *perf, size_t first) {
    while (perf->plan->n_events > first) {
        close(g_array_index(perf->fds, int, --perf->plan->n_events));
        message_free(perf->plan->events[perf->plan->n_events]);
    }
    g_array_set_size(perf->fds, first);
}

void perf_free(Perf *perf) {
    if (!perf)
        return;
    drop_buffers_from(perf, 0);
    drop_events_from(perf, 0);
    for (guint i = 0; i < perf->link_fds->len; i++)
        close(g_array_index(perf->link_fds, int, i));
    probe_bpf_free(perf->bpf);
    if (perf->cgroup_fd >= 0)
        close(perf->cgroup_fd);
    g_free(perf->is_online);
    g_array_unref(perf->link_fds);
    g_array_unref(perf->pids);
    g_array_unref(perf->fds);
    g_array_unref(perf->buffers);
    setrlimit(RLIMIT_NOFILE, &perf->file_limit);
    g_free(perf);
}

static Attributes probe_attributes(const char *path, uint64_t offset) {
    Attributes attributes = perf_attributes();
    attributes.type = perf_read_setting(UPROBE_TYPE_PATH, 0);
    attributes.config = 0;
    attributes.uprobe_path = (uintptr_t)path;
    attributes.probe_offset = offset;
    attributes.sample_period = 1;
    attributes.disabled = true;
    return attributes;
}

bool perf_check_probes(GError **error) {
    if (access(UPROBE_TYPE_PATH, F_OK) < 0)
        return fail(
            error,
            "this kernel has no uprobe events (CONFIG_UPROBE_EVENTS, Linux 4.17), or /sys is not mounted");
    /* The kernel checks the right before it finds that a folder cannot be probed. */
    g_auto(Descriptor) fd = perf_open(probe_attributes("/", 0), 0, -1, 0);
    return fd >= 0 || !perf_is_denial(errno) ||
           fail(
               error,
               "probes take CAP_SYS_ADMIN, or on some kernels CAP_PERFMON, whatever kernel.perf_event_paranoid is; run as root");
}

static Pb__PerfEvent *list_event(Perf *perf, int fd, uint32_t buffer) {
    Pb__PerfEvent *event = PB_APPEND(perf->plan, events, message_new(&pb__perf_event__descriptor));
    g_array_append_val(perf->fds, fd);
    event->buffer = buffer;
    ioctl(fd, PERF_EVENT_IOC_ID, &event->id);
    return event;
}

/* A buffer is mapped here first, so that it counts against the caller's locked memory rather than the
 * daemon's. */
static bool add_buffer(Perf *perf, int cpu, bool for_probes, uint64_t size) {
    Attributes attributes = perf_attributes();
    attributes.disabled = true;
    int fd = perf_open(attributes, 0, cpu, 0);
    if (fd < 0)
        return false;
    list_event(perf, fd, perf->plan->n_buffers);
    CpuBuffer buffer = { cpu, mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) };
    if (buffer.mapping == MAP_FAILED)
        return false;
    g_array_append_val(perf->buffers, buffer);
    Pb__PerfBuffer *listed = PB_APPEND(perf->plan, buffers, message_new(&pb__perf_buffer__descriptor));
    listed->size = size;
    listed->holds_probes = for_probes;
    return true;
}

bool perf_prepare(Perf *perf, bool for_probes, int cgroup_fd, GError **error) {
    perf->cgroup_fd = fcntl(cgroup_fd, F_DUPFD_CLOEXEC, 0);
    perf->bpf = for_probes ? probe_bpf_new(perf->plan->text_size) : NULL;
    perf->is_online = cpus_online(sysconf(_SC_NPROCESSORS_CONF));
    uint64_t thread_size = for_probes ? THREAD_BUFFER_SIZE : TASK_BUFFER_SIZE;
    int n_cpus = (int)sysconf(_SC_NPROCESSORS_CONF);
    for (unsigned shift = g_bit_storage((n_cpus - 1) / FULL_SIZE_CPUS) - (n_cpus <= FULL_SIZE_CPUS);;
         shift++) {
        bool added = true;
        for (int cpu = 0; added && cpu < n_cpus; cpu++)
            added = add_buffer(perf, cpu, false, MAX(thread_size >> shift, MIN_BUFFER_SIZE)) &&
                    (!for_probes ||
                     add_buffer(perf, cpu, true, MAX(PROBE_BUFFER_SIZE >> shift, MIN_BUFFER_SIZE)));
        if (added)
            return true;
        if (perf->plan->n_events == perf->plan->n_buffers)
            return perf_fail_to_open(error, errno);
        drop_buffers_from(perf, 0);
        drop_events_from(perf, 0);
        if (PROBE_BUFFER_SIZE >> shift <= MIN_BUFFER_SIZE)
            return perf_fail_to_map(error);
    }
}

/* Opens an event like `model` for each buffer of its kind. On a failure it leaves none, and sets errno. */
static bool add_on_each_cpu(Perf *perf, Attributes attributes, pid_t pid, unsigned long flags,
                            const Pb__PerfEvent *model) {
    size_t first = perf->plan->n_events;
    for (uint32_t i = 0; i < perf->buffers->len; i++) {
        if (perf->plan->buffers[i]->holds_probes != (model->has_point || model->carries_point))
            continue;
        /* An event that is bound to a thread opens on a CPU that is offline too, and works when that comes
         * online. */
        int cpu = g_array_index(perf->buffers, CpuBuffer, i).cpu;
        if ((pid < 0 || flags & PERF_FLAG_PID_CGROUP) && !perf->is_online[cpu])
            continue;
        int fd = perf_open(attributes, pid, cpu, flags);
        if (fd < 0 && errno == ENODEV) {
            perf->is_online[cpu] = false;
            continue;
        }
        Pb__PerfEvent *event = fd >= 0 ? list_event(perf, fd, i) : NULL;
        if (!event || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, g_array_index(perf->fds, int, i)) < 0) {
            int number = errno;
            drop_events_from(perf, first);
            errno = number;
            return false;
        }
        event->has_point = model->has_point;
        event->point = model->point;
        PB_SET(event, carries_point, model->carries_point);
    }
    return true;
}

bool perf_can_confine(const Perf *perf) {
    return probe_bpf_has_links(perf->bpf);
}

bool perf_can_read(const Perf *perf) {
    return perf->bpf;
}

void perf_confine(Perf *perf, const GArray *pids) {
    g_array_append_vals(g_array_set_size(perf->pids, 0), pids->data, pids->len);
    G_GNUC_UNUSED g_auto(Descriptor) old_cgroup = g_steal_fd(&perf->cgroup_fd);
    PB_SET(perf->plan, is_confined, true);
}

bool perf_probes_process(const Perf *perf, pid_t pid) {
    return !perf->plan->is_confined || pids_contain(perf->pids, pid);
}

static Attributes with_registers(const Perf *perf, Attributes attributes) {
    attributes.sample_type |= PERF_SAMPLE_REGS_USER;
    attributes.sample_regs_user = perf->registers;
    return attributes;
}

static bool add_for_hits(Perf *perf, Attributes attributes, const Pb__PerfEvent *model) {
    attributes = with_registers(perf, attributes);
    return (perf->cgroup_fd >= 0 &&
            add_on_each_cpu(perf, attributes, perf->cgroup_fd, PERF_FLAG_PID_CGROUP, model)) ||
           add_on_each_cpu(perf, attributes, -1, 0, model);
}

static Attributes output_attributes(void) {
    Attributes attributes = perf_attributes();
    attributes.config = PERF_COUNT_SW_BPF_OUTPUT;
    attributes.sample_type |= PERF_SAMPLE_RAW;
    attributes.sample_period = 1;
    attributes.disabled = true;
    return attributes;
}

bool perf_prepare_probes(Perf *perf, uint64_t registers, GError **error) {
    perf->registers = registers;
    if (!perf->bpf)
        return true;
    size_t first = perf->plan->n_events;
    bool added = add_for_hits(perf, output_attributes(), &(Pb__PerfEvent){ .carries_point = true });
    for (size_t i = first; added && i < perf->plan->n_events; i++)
        added = probe_bpf_set_output(
            perf->bpf, g_array_index(perf->buffers, CpuBuffer, perf->plan->events[i]->buffer).cpu,
            g_array_index(perf->fds, int, i));
    return added || perf_fail_to_open(error, errno);
}

static bool blames_instruction(int number) {
    return number == KERNEL_ENOTSUPP || number == EOPNOTSUPP || number == ENOEXEC || number == EINVAL;
}

/* The program runs at a hit on any CPU, whether or not the event is enabled, so one event is enough. */
static bool add_event_with_program(Perf *perf, Attributes attributes, const Probe *probe) {
    int cpu = 0;
    while (!perf->is_online[cpu])
        cpu++;
    g_auto(Descriptor) program = probe_bpf_load(perf->bpf, probe, 1);
    int fd = program >= 0 ? perf_open(attributes, -1, cpu, 0) : -1;
    if (fd < 0)
        return false;
    list_event(perf, fd, 0);
    perf->program_id = bpf_program_id(program);
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) == 0;
}

static bool add_probe_events(Perf *perf, const char *path, Probe *probe) {
    /* A probe must never have `inherit`: the kernel would look for that path in the target's memory, and fail
     * its forks. */
    Attributes attributes = probe_attributes(path, probe->offset);
    attributes.config = probe->semaphore_offset << SEMAPHORE_SHIFT;
    bool added = perf->bpf ? add_event_with_program(perf, attributes, probe)
                           : add_for_hits(perf, attributes,
                                          &(Pb__PerfEvent){ .has_point = true, .point = probe->point });
    return added || (probe->is_unfit = blames_instruction(errno));
}

/* The kernel refuses a whole link for one instruction, and does not say which. Halving finds it. */
static bool add_link(Perf *perf, int program, const char *path, Probe *probes, size_t n, pid_t pid) {
    size_t n_fit = 0;
    for (size_t i = 0; i < n; i++)
        n_fit += !probes[i].is_unfit;
    int fd = n_fit > 0 ? probe_bpf_link(program, path, probes, n, pid) : -1;
    if (fd >= 0) {
        g_array_append_val(perf->link_fds, fd);
        PB_SET(perf->plan, n_links, perf->link_fds->len);
        perf->program_id = bpf_program_id(program);
    }
    if (fd >= 0 || n_fit == 0 || errno == ESRCH)
        return true;
    if (!blames_instruction(errno))
        return false;
    if (n == 1)
        return probes->is_unfit = true;
    return add_link(perf, program, path, probes, n / 2, pid) &&
           add_link(perf, program, path, probes + n / 2, n - n / 2, pid);
}

bool perf_add_probes(Perf *perf, int file_fd, Probe *probes, size_t n, GError **error) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file_fd);
    bool has_links = probe_bpf_has_links(perf->bpf), added = true;
    g_auto(Descriptor) program = has_links ? probe_bpf_load(perf->bpf, probes, n) : -1;
    if (has_links && program < 0)
        return fail_errno(error, errno,
                          "the kernel refuses the program that reads the probes' arguments (probe fewer)");
    for (guint i = 0; added && has_links && i < perf->pids->len; i++)
        added = add_link(perf, program, path, probes, n, g_array_index(perf->pids, pid_t, i));
    for (size_t i = 0; added && !has_links && i < n; i++)
        added = add_probe_events(perf, path, &probes[i]);
    return added || perf_fail_to_open(error, errno);
}

static Attributes thread_attributes(pid_t tid, bool from_exec) {
    Attributes attributes = perf_attributes();
    attributes.inherit = tid > 0;
    attributes.task = attributes.comm = attributes.comm_exec = true;
    attributes.disabled = attributes.enable_on_exec = from_exec;
    return attributes;
}

bool perf_add_thread(Perf *perf, pid_t tid, bool from_exec, GError **error) {
    return add_on_each_cpu(perf, thread_attributes(tid, from_exec), tid, 0, &(Pb__PerfEvent){ 0 }) ||
           errno == ESRCH || perf_fail_to_open(error, errno);
}

int perf_seal_plan(const Perf *perf, GError **error) {
    const Plan *plan = perf->plan;
    size_t size = pb__kernel_plan__get_packed_size(plan);
    g_autofree uint8_t *packed = g_malloc(size);
    pb__kernel_plan__pack(plan, packed);
    g_auto(Descriptor) fd = memfd_create("traced-plan", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && write_fully(fd, packed, size) == size &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0)
        return g_steal_fd(&fd);
    fail_errno(error, errno, "cannot pass the kernel events to the daemon");
    return -1;
}

/* A packet has room for few descriptors. They wait in a socket, so that one request passes all or none. */
int perf_queue_descriptors(const Perf *perf, GError **error) {
    g_autoptr(GArray) fds =
        g_array_append_vals(g_array_copy(perf->fds), perf->link_fds->data, perf->link_fds->len);
    int ends[2] = { -1, -1 };
    ssize_t result = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
    g_auto(Descriptor) sender = ends[0];
    g_auto(Descriptor) receiver = ends[1];
    for (guint i = 0; result >= 0 && i < fds->len; i += MESSAGE_MAX_FDS)
        result = message_send(sender, "", 1, &g_array_index(fds, int, i), MIN(fds->len - i, MESSAGE_MAX_FDS),
                              MSG_DONTWAIT);
    if (result >= 0)
        return g_steal_fd(&receiver);
    fail_errno(error, (int)-result, "cannot pass %u perf descriptors to the daemon", fds->len);
    return -1;
}

/* Exits are enabled first, so that no call is seen to begin whose end could go unseen. */
pid_t perf_enable_probes(const Perf *perf) {
    const Plan *plan = perf->plan;
    for (int entries = 0; entries <= 1; entries++)
        for (size_t i = 0; i < plan->n_events; i++) {
            const Pb__PerfEvent *event = plan->events[i];
            if (event->has_point ? plan->points[event->point]->has_enters == entries
                                 : event->carries_point && entries)
                ioctl(g_array_index(perf->fds, int, i), PERF_EVENT_IOC_ENABLE, 0);
        }
    if (!perf->program_id)
        return -1;
    CpuWatch watch = { perf->bpf,
                       perf->program_id,
                       perf->cgroup_fd,
                       with_registers(perf, output_attributes()),
                       thread_attributes(-1, false),
                       plan->sees_all_tasks,
                       (const int *)perf->fds->data,
                       perf->is_online,
                       plan->n_buffers / 2 };
    return cpu_watcher_start(&watch);
}

bool perf_may_miss_a_cpu(const Perf *perf) {
    return !perf->bpf && memchr(perf->is_online, false, perf->plan->n_buffers / 2);
}
