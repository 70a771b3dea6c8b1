#include "daemon/lib/probes/perf_event.h"

#include <errno.h>
#include <sys/syscall.h>

#include "daemon/lib/base/io.h"

#define PARANOID_PATH "/proc/sys/kernel/perf_event_paranoid"

long perf_read_setting(const char *path, long otherwise) {
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? strtol(text, NULL, 10) : otherwise;
}

struct perf_event_attr perf_attributes(void) {
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .size = sizeof(struct perf_event_attr),
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID,
        .read_format = PERF_FORMAT_LOST,
        .sample_id_all = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
}

int perf_open(struct perf_event_attr attributes, pid_t pid, int cpu, unsigned long flags) {
    int fd = (int)syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0 || errno != EINVAL)
        return fd;
    attributes.read_format = 0; /* PERF_FORMAT_LOST came with Linux 6.0. */
    return (int)syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
}

bool perf_is_denial(int number) {
    return number == EACCES || number == EPERM;
}

bool perf_fail_to_open(GError **error, int number) {
    if (number == EMFILE)
        return fail(
            error,
            "the kernel events need more descriptors than 'ulimit -Hn' allows; raise it, or trace less");
    if (number == ENOSYS)
        return fail(error, "this kernel has no perf events (CONFIG_PERF_EVENTS)");
    if (!perf_is_denial(number))
        return fail_errno(error, number, "cannot open a perf event");
    long level = perf_read_setting(PARANOID_PATH, 2);
    if (level > 2)
        return fail(
            error,
            "the sysctl kernel.perf_event_paranoid is %ld, which keeps perf events for CAP_SYS_ADMIN; run as root, or set it to 2",
            level);
    return fail(
        error,
        "perf_event_open is forbidden here, though kernel.perf_event_paranoid is %ld; a container needs CAP_PERFMON and a seccomp filter that allows it",
        level);
}

bool perf_check_threads(GError **error) {
    g_auto(Descriptor) fd = perf_open(perf_attributes(), 0, -1, 0);
    return fd >= 0 || perf_fail_to_open(error, errno);
}

bool perf_check_process(pid_t pid, GError **error) {
    g_auto(Descriptor) fd = perf_open(perf_attributes(), pid, -1, 0);
    return fd >= 0 || !perf_is_denial(errno) ||
           fail(error, "the kernel will not let you watch process %d; that takes root or CAP_PERFMON", pid);
}

bool perf_fail_to_map(GError **error) {
    return fail(
        error,
        "there is no room for perf buffers; raise 'ulimit -l' or the sysctl kernel.perf_event_mlock_kb");
}

bool perf_may_sample_kernel(void) {
    struct perf_event_attr attributes = perf_attributes();
    attributes.exclude_kernel = false;
    g_auto(Descriptor) fd = perf_open(attributes, 0, -1, 0);
    return fd >= 0;
}
