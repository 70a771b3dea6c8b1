/* Checks of what the kernel offers. */
#include <errno.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>

#include "ctl/doctor/checks.h"
#include "daemon/lib/base/io.h"
#include "daemon/lib/probes/perf.h"
#include "ipc/clock.h"

void check_io_uring(Checkup *checkup) {
    if (checkup->info && g_str_equal(checkup->info->info->loop, "io_uring")) {
        find(checkup, "io_uring", HEALTH_OK, "the daemon uses it");
        return;
    }

    g_auto(Descriptor) ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });
    if (ring < 0) {
        find(checkup, "io_uring", HEALTH_WARNING, "it is refused (%s), so the daemon uses epoll",
             strerror(errno));
        advise(checkup,
               "nothing is lost by that; to allow it, see kernel.io_uring_disabled and any seccomp filter");
    } else if (checkup->info) {
        find(checkup, "io_uring", HEALTH_WARNING, "it is available here, but the daemon uses epoll");
        advise(checkup, "nothing is lost by that; see the daemon's --loop, TRACED_LOOP and seccomp filter");
    } else {
        find(checkup, "io_uring", HEALTH_OK, "it is available");
    }
}

void check_clock(Checkup *checkup) {
    g_autofree char *source = NULL;
    if (!g_file_get_contents(CLOCK_SOURCE_PATH, &source, NULL, NULL)) {
        find(checkup, "clock", HEALTH_WARNING,
             "the clock source is hidden, so events use the slower CLOCK_MONOTONIC");
        advise(checkup, "let programs read %s", CLOCK_SOURCE_PATH);
    } else if (g_str_equal(source, COUNTER_CLOCK_SOURCE)) {
        find(checkup, "clock", HEALTH_OK, "events use the CPU's counter, as the kernel does (%s)",
             g_strchomp(source));
    } else {
        g_autofree char *wanted = g_strchomp(g_strdup(COUNTER_CLOCK_SOURCE));
        find(checkup, "clock", HEALTH_WARNING,
             "the clock source is %s, so events use the slower CLOCK_MONOTONIC", g_strchomp(source));
        advise(
            checkup,
            "times are still right; if the kernel's log does not call %s unstable, boot with clocksource=%s",
            wanted, wanted);
    }
}

static void report_access(Checkup *checkup, const char *topic, const char *options,
                          bool (*check)(GError **)) {
    g_autoptr(GError) error = NULL;
    if (check(&error)) {
        find(checkup, topic, HEALTH_OK, "you may use %s", options);
        return;
    }
    find(checkup, topic, HEALTH_WARNING, "you cannot use %s", options);
    advise(checkup, "%s", error->message);
}

void check_perf(Checkup *checkup) {
    report_access(checkup, "perf", "--sched and --sample", perf_check_threads);
    report_access(checkup, "uprobes", "--probe", perf_check_probes);
}
