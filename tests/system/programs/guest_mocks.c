/* A program with its own versions of the libc functions that the library calls. */
#define _FILE_OFFSET_BITS 64 /* NOLINT: as the library is built, so that the names are the same */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "scenario.h"

static int traces_libc, mocks_cgroups;
static const char *mocked_path, *mock_path;
static long n_backed_bytes_left = -1, clock_offset_s;

static void note_call(const char *name) {
    if (traces_libc)
        traced_mark("libc", name);
}

/* Before the library's constructor. */
static void choose(__attribute__((unused)) int argc, char **argv) {
    traces_libc = strcmp(argv[1], "wrappers") == 0;
}

__attribute__((section(".preinit_array"), used)) static void (*const preinit)(int, char **) = choose;

int open(const char *path, int flags, ...) {
    note_call("open");
    if (mocks_cgroups && strstr(path, "cgroup"))
        path++; /* now it is relative to the test's folder */
    return (int)syscall(SYS_openat, AT_FDCWD, mocked_path && strstr(path, mocked_path) ? mock_path : path,
                        flags, 0);
}

int close(int fd) {
    note_call("close");
    return (int)syscall(SYS_close, fd);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    note_call("mmap");
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

int munlock(const void *address, size_t size) {
    note_call("munlock");
    return (int)syscall(SYS_munlock, address, size);
}

/* As when the kernel will commit no more memory: asking for pages fails, and using them faults. */
int madvise(void *address, size_t size, int advice) {
    if (advice != MADV_POPULATE_WRITE || n_backed_bytes_left < 0)
        return (int)syscall(SYS_madvise, address, size, advice);
    if ((long)size <= n_backed_bytes_left) {
        n_backed_bytes_left -= (long)size;
        return 0;
    }
    mprotect(address, size, PROT_NONE);
    errno = EFAULT;
    return -1;
}

int clock_gettime(clockid_t clock, struct timespec *ret) {
    int r = (int)syscall(SYS_clock_gettime, clock, ret);
    ret->tv_sec += clock_offset_s;
    return r;
}

static void use_wrappers(void) {
    TRACED_SCOPE("main");
    close(-1);
    for (int i = 0; i < 3000; i++) {
        char name[64];
        snprintf(name, sizeof(name), "enough names to need more segments: %d", i);
        scopes(name, 10);
    }
    pid_t child = fork();
    scopes(child ? "parent" : "child", 1);
    if (child == 0)
        _exit(0);
    reap(child);
}

static void run_out_of_memory(void) {
    mocked_path = "overcommit_memory";
    mock_path = operands[0];
    n_backed_bytes_left = number_at(1);
    scopes("work", 100000);
    puts(traced_status());
}

static void step_clock(void) {
    mocked_path = "current_clocksource";
    mock_path = operands[0];
    TRACED_SCOPE("outer");
    static const long offsets_s[] = { -10, 0, 3600, -1, 0 };
    for (size_t i = 0; i < sizeof(offsets_s) / sizeof(offsets_s[0]); i++) {
        TRACED_SCOPE("stepped");
        TRACED_ASYNC_BEGIN("async", i);
        clock_offset_s = offsets_s[i];
        TRACED_ASYNC_END("async", i);
    }
}

static void fill_a_ring_in_cgroups(void) {
    mocks_cgroups = 1;
    scopes("work", 2500000);
    printf("%ld\n", memory_kib("RssShmem"));
}

int main(__attribute__((unused)) int argc, char **argv) {
    static const Scenario scenarios[] = {
        { "wrappers", use_wrappers },
        { "no-memory", run_out_of_memory },
        { "clock", step_clock },
        { "cgroups", fill_a_ring_in_cgroups },
        { 0 },
    };
    return play_scenario(scenarios, argv);
}
