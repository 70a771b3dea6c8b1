#include "libclient/preload/functions/helper.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define HELPER_NAME "function-names"
#define STACK_SIZE ((size_t)32 << 10)

typedef struct HelperFiles {
    int input, output;
    const char *path;
} HelperFiles;

/*
 * The children share the program's memory, so they must not enter a wrapper of libc's functions.
 * ThreadSanitizer's takes any clone() for a fork and aborts. Hence this second name of glibc's for clone(),
 * and the bare system calls.
 */
extern __typeof__(clone) __clone;

static char helper_path[PATH_MAX + sizeof(HELPER_NAME)];
static _Alignas(16) char waiter_stack[STACK_SIZE], helper_stack[STACK_SIZE];

void helper_locate(void) {
    struct dl_find_object self;
    if (!helper_path[0] && _dl_find_object(helper_path, &self) == 0 &&
        realpath(self.dlfo_link_map->l_name, helper_path))
        memcpy(strrchr(helper_path, '/') + 1, HELPER_NAME, sizeof(HELPER_NAME));
}

/* With no environment the helper is not traced itself, and asks no debuginfod server. */
static int become_helper(void *data) {
    const HelperFiles *files = data;
    long input = syscall(SYS_fcntl, files->input, F_DUPFD, 3),
         output = syscall(SYS_fcntl, files->output, F_DUPFD, 3);
    if (syscall(SYS_dup3, input, STDIN_FILENO, 0) >= 0 && syscall(SYS_dup3, output, STDOUT_FILENO, 0) >= 0) {
        syscall(SYS_close_range, STDERR_FILENO, UINT_MAX, 0);
        syscall(SYS_execve, helper_path, (const char *[]){ helper_path, files->path, NULL },
                (char *[]){ NULL });
    }
    return 127;
}

static void run_child(int (*body)(void *), char stack[static STACK_SIZE], HelperFiles *files) {
    pid_t pid = __clone(body, stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, files);
    while (pid > 0 && syscall(SYS_wait4, pid, NULL, __WALL, NULL) < 0 && errno == EINTR) {
    }
}

/*
 * A child that calls exec always sends SIGCHLD when it exits, whatever clone() asked for. So the helper's
 * parent is an intermediate child, which never calls exec and therefore exits without a signal.
 */
static int wait_for_helper(void *files) {
    run_child(become_helper, helper_stack, files);
    return 0;
}

static const FunctionTable *map_table(int fd) {
    FunctionTable header;
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header) || header.magic != FUNCTION_TABLE_MAGIC ||
        header.size != (uint64_t)lseek(fd, 0, SEEK_END))
        return NULL;
    const FunctionTable *table = mmap(NULL, header.size, PROT_READ, MAP_PRIVATE, fd, 0);
    return table == MAP_FAILED ? NULL : table;
}

const FunctionTable *helper_read_table(int file, const char *path) {
    helper_locate();
    HelperFiles files = { file, memfd_create("traced-functions", MFD_CLOEXEC), path };
    if (files.output < 0)
        return NULL;
    run_child(wait_for_helper, waiter_stack, &files);
    const FunctionTable *table = map_table(files.output);
    close(files.output);
    return table;
}
