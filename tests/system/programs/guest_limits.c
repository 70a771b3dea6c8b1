/* Tracing under resource limits and seccomp filters, and with more than the library can hold. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "scenario.h"

#define N_ITEMS(array) (sizeof(array) / sizeof((array)[0]))
#define NOBODY 65534

static void set_limit(int resource, rlim_t value) {
    CHECK(setrlimit(resource, &(struct rlimit){ value, value }) == 0);
}

/* Root is exempt from the limits on locked memory and on descriptors in flight. */
static void stop_being_root(void) {
    CHECK(geteuid() != 0 || setuid(NOBODY) == 0);
}

static void work_and_report(void) {
    scopes("work", 50000);
    puts(traced_status());
}

static void under_limit(void) {
    if (strcmp(operands[0], "NOFILE") == 0)
        set_limit(RLIMIT_NOFILE, number_at(1));
    else if (strcmp(operands[0], "FSIZE") == 0)
        set_limit(RLIMIT_FSIZE, number_at(1));
    else
        set_limit(RLIMIT_AS, memory_kib("VmSize") * 1024 + number_at(1));
    work_and_report();
}

static void with_locked_memory(void) {
    stop_being_root();
    set_limit(RLIMIT_MEMLOCK, 64 << 10);
    CHECK(mlockall(MCL_FUTURE) == 0);
    scopes("work", 50000);
    CHECK(mmap(NULL, 64 << 10, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED &&
          munlockall() == 0);
    puts(traced_status());
}

/* As a real-time program does once it has started up. */
static void locking_memory_later(void) {
    scopes("work", 50000);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    long before = memory_kib("VmLck");
    scopes("work", 500000);
    printf("%ld\n", memory_kib("VmLck") - before);
}

/* The filter applies to the calling thread. */
static void filter_calls(long number, uint32_t if_equal, uint32_t otherwise) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, if_equal),
        BPF_STMT(BPF_RET | BPF_K, otherwise),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ N_ITEMS(code), code }) == 0);
}

/* One child for each call that the library makes. Each prints the call and its status. */
static void under_filters(void) {
    // clang-format off
#define CALL(name) { #name, SYS_##name }
    static const struct { const char *name; long number; } calls[] = {
        CALL(socket), CALL(connect), CALL(sendmsg), CALL(memfd_create), CALL(ftruncate), CALL(fcntl), CALL(mmap),
        CALL(mremap), CALL(munmap), CALL(munlock), CALL(madvise), CALL(openat), CALL(read), CALL(close),
        CALL(newfstatat), CALL(prlimit64), CALL(prctl), CALL(futex), CALL(tgkill), CALL(rt_sigprocmask),
        CALL(getppid), CALL(gettid), CALL(getpid),
    };
    // clang-format on
    for (size_t i = 0; i < N_ITEMS(calls); i++) {
        pid_t child = fork();
        if (child == 0) {
            filter_calls(calls[i].number, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
            scopes(calls[i].name, 10);
            dprintf(STDOUT_FILENO, "%s=%s\n", calls[i].name, traced_status());
            _exit(0);
        }
        reap(child);
    }
}

static atomic_long n_asked, n_done, n_faults;

static long count_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

/* A name in a page of the program that is too far from any other to have been mapped by chance. */
#define FAR (256 << 10)
static const char remote[2 * FAR] = { [FAR] = 'm' };

static void emit_everything(long round) {
    char name[] = { 'r', 'o', 'u', 'n', 'd', ' ', (char)('0' + round), '\0' };
    for (int i = 0; i < 30000; i++) {
        TRACED_TICK("tick", 1);
        TRACED_ARG("text", "more bytes than the shortest path copies");
        TRACED_COUNTER_ADD("count", 1);
        TRACED_FLOW_OUT(traced_new_id());
        if (TRACED_ENABLED())
            traced_mark("guest", remote + FAR);
        traced_begin("guest", name);
        traced_end();
    }
}

/* Any system call but the one that counts faults kills the process. A lock would block signals with one. */
static void *run_prepared(void *unused) {
    CHECK(traced_thread_prepare() == 0);
    filter_calls(SYS_getrusage, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    for (long round = 0;; round++) {
        n_done = round + 1;
        while (n_asked == round) {
        }
        long before = count_faults();
        emit_everything(round);
        n_faults += count_faults() - before;
    }
    return unused;
}

/* Answers "go" with the faults so far, after one more round; and any other line with the status. */
static void prepared(void) {
    start_thread(run_prepared, NULL);
    while (n_done == 0)
        usleep(1000);
    for (char line[16]; fgets(line, sizeof(line), stdin);) {
        if (strcmp(line, "go\n") != 0) {
            puts(traced_status());
            continue;
        }
        for (n_asked++; n_done == n_asked;)
            usleep(1000);
        printf("%ld\n", n_faults);
    }
    _exit(0);
}

static void many_names(void) {
    static char huge[1 << 20];
    memset(huge, 'x', sizeof(huge) - 1);
    traced_begin("guest", huge);
    traced_arg_string("text", huge);
    traced_end();

    long before = memory_kib("VmRSS");
    char name[200] = "";
    memset(name, '.', sizeof(name) - 1);
    for (long i = 0; i < number_at(0); i++) {
        for (int digit = 0; digit < 8; digit++)
            name[5 + digit] = (char)('a' + (i >> 4 * digit & 15));
        traced_mark("guest", name);
    }
    scopes("one too many", 1);
    { TRACED_SCOPE("a literal"); }
    printf("%ld\n", memory_kib("VmRSS") - before);
}

static void stay_flat(void) {
    long before = 0;
    for (long i = 0; i < 100000000; i++) {
        TRACED_SCOPE("unrecorded");
        if (i == 0 && operands[0])
            wait_for_status(operands[0]);
        if (i == 0)
            before = memory_kib("VmRSS");
    }
    printf("%ld\n", memory_kib("VmRSS") - before);
}

static void *write_and_wait(void *barrier) {
    scopes("thread", 1);
    pthread_barrier_wait(barrier);
    return NULL;
}

static void pass_a_descriptor(void) {
    int pair[2];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } ancillary = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
    struct msghdr message = { .msg_control = &ancillary, .msg_controllen = sizeof(ancillary) };
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0 && sendmsg(pair[0], &message, 0) == 0);
    close(pair[0]);
    close(pair[1]);
}

/* Prints how many descriptors are left to the program. */
static void crowd(void) {
    enum {
        N = 2000
    };
    static pthread_t threads[N];
    set_limit(RLIMIT_NOFILE, 1024);
    stop_being_root();
    for (int i = 0; i < N; i++) {
        pid_t child = fork();
        if (child == 0) {
            scopes("child", 1);
            _exit(0);
        }
        reap(child);
    }
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, N);
    for (int i = 0; i < N; i++)
        threads[i] = start_thread(write_and_wait, &barrier);
    for (int i = 0; i < N; i++)
        pthread_join(threads[i], NULL);

    pass_a_descriptor();
    int n_opened = 0;
    while (dup(STDIN_FILENO) >= 0)
        n_opened++;
    closefrom(1000);
    printf("%d\n", n_opened);
    CHECK(getchar() == '\n');
}

static void *write_forever(void *unused) {
    for (;; usleep(200)) {
        TRACED_SCOPE("busy");
        TRACED_ARG("now", traced_now());
        scopes("inner", 10);
    }
    return unused;
}

static void stay_busy(void) {
    pthread_setname_np(start_thread(write_forever, NULL), "first");
    pthread_setname_np(start_thread(write_forever, NULL), "second");
    CHECK(getchar() == EOF);
    _exit(0);
}

static void *write_requests(void *barrier) {
    char url[200] = "";
    memset(url, 'x', sizeof(url) - 1);
    for (long i = number_at(3); i > 0; i--) {
        TRACED_SCOPE("request");
        url[0] = (char)('a' + i % 26); /* a string that repeats would take no room in the capture */
        TRACED_ARG("url", url);
    }
    pthread_barrier_wait(barrier);
    return NULL;
}

static void serve(void) {
    long n_threads = number_at(2);
    pthread_t *threads = calloc(n_threads, sizeof(*threads));
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, n_threads);
    for (long i = 0; i < n_threads; i++)
        threads[i] = start_thread(write_requests, &barrier);
    for (long i = 0; i < n_threads; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

/* heavy HEAP_MIB PROCESSES THREADS REQUESTS: a service with a fixed heap, whose workers write flat out. */
static void run_heavy_service(void) {
    CHECK(mmap(NULL, number_at(0) << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
               -1, 0) != MAP_FAILED);
    for (long i = 0; i < number_at(1); i++) {
        if (fork() == 0) {
            serve();
            _exit(0);
        }
    }
    for (int status; wait(&status) > 0;)
        CHECK(status == 0);
}

int main(__attribute__((unused)) int argc, char **argv) {
    static const Scenario scenarios[] = {
        { "limit", under_limit },
        { "mlockall", with_locked_memory },
        { "mlockall-later", locking_memory_later },
        { "seccomp", under_filters },
        { "prepared", prepared },
        { "names", many_names },
        { "flat", stay_flat },
        { "crowd", crowd },
        { "busy", stay_busy },
        { "heavy", run_heavy_service },
        { 0 },
    };
    return play_scenario(scenarios, argv);
}
