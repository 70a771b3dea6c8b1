#include "daemon/lib/probes/helper_process.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static int compare_fds(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static void close_between(int first, int last) {
    if (first <= last && close_range(first, last, 0) < 0)
        for (int fd = first, end = MIN(last, getdtablesize()); fd <= end;
             fd++) /* That call came with Linux 5.9. */
            close(fd);
}

/* The caller's connection, probes and pipes must end with the caller, and not with the helper. */
static void close_all_but(GArray *kept) {
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    g_array_sort(kept, compare_fds);
    int first = STDERR_FILENO + 1;
    for (guint i = 0; i < kept->len; first = g_array_index(kept, int, i++) + 1)
        close_between(first, g_array_index(kept, int, i) - 1);
    close_between(first, INT_MAX);
}

bool helper_process_drop_rights(uint64_t kept) {
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct words[2] = { 0 };
    if (syscall(SYS_capget, &header, words) < 0)
        return false;
    for (int i = 0; i < 2; i++) {
        words[i].effective = words[i].permitted = words[i].effective & (uint32_t)(kept >> 32 * i);
        words[i].inheritable = 0;
    }
    /* A core file might hold the targets' stacks. */
    return syscall(SYS_capset, &header, words) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }) == 0;
}

void helper_process_detach(const char *name, GArray *kept) {
    /* Ctrl-C is for the recorded command or for tracedctl, which then still wants the helper's last work. */
    setsid();
    prctl(PR_SET_NAME, name);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    close_all_but(kept);
    /* The helper must not keep a file system busy. */
    if (chdir("/") < 0)
        _exit(1);
}
