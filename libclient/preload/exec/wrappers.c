/*
 * tracedctl preloads this library along with --functions, --calls and --python. It wraps libc's ways of
 * starting a program, only in order to warn of a program that will not be traced. Every call goes on
 * unchanged.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ipc/exec_check.h"

#define FOR_EACH_WRAPPED(apply)                                                                              \
    apply(execve) apply(execvpe) apply(execveat) apply(fexecve) apply(posix_spawn) apply(posix_spawnp)       \
        apply(system) apply(popen)
#define DECLARE(name) __typeof__(name) *(name);
#define LOOK_UP(name) next.name = dlsym(RTLD_NEXT, #name);

static struct { FOR_EACH_WRAPPED(DECLARE) } next;
static ExecCheck settings;

/* The look-ups come first, because the child of a vfork() must not enter the dynamic linker. */
__attribute__((constructor)) static void start(void) {
    if (next.popen)
        return;
    exec_check_init(&settings, environ);
    FOR_EACH_WRAPPED(LOOK_UP)
}

static void check(const char *path, bool search, char *const *arguments, char *const *environment) {
    int saved_errno = errno;
    start(); /* another library's constructor may run before this library's */
    if (path && settings.warnings_path[0])
        exec_check(&settings, path, search, arguments, environment);
    errno = saved_errno;
}

static void check_at(int fd, const char *path, char *const *arguments, char *const *environment) {
    char whole[PATH_MAX];
    snprintf(whole, sizeof(whole), "/proc/self/fd/%d%s%s", fd, path[0] ? "/" : "", path);
    check(fd == AT_FDCWD || path[0] == '/' ? path : whole, false, arguments, environment);
}

/*
 * The other wrappers call this, and not execve(), which a sanitizer or the call tracer would see a second
 * time.
 */
static int execute(const char *path, bool search, char *const *arguments, char *const *environment) {
    check(path, search, arguments, environment);
    return (search ? next.execvpe : next.execve)(path, arguments, environment);
}

int execve(const char *path, char *const arguments[], char *const environment[]) {
    return execute(path, false, arguments, environment);
}

int execv(const char *path, char *const arguments[]) {
    return execute(path, false, arguments, environ);
}

int execvpe(const char *file, char *const arguments[], char *const environment[]) {
    return execute(file, true, arguments, environment);
}

int execvp(const char *file, char *const arguments[]) {
    return execute(file, true, arguments, environ);
}

typedef enum ListForm {
    LIST_PLAIN,
    LIST_SEARCH,
    LIST_WITH_ENVIRONMENT,
} ListForm;

static int execute_list(const char *path, ListForm form, const char *first, va_list rest) {
    size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    char *const *environment = form == LIST_WITH_ENVIRONMENT ? va_arg(counted, char *const *) : environ;
    va_end(counted);

    char **arguments = __builtin_alloca((count + 1) * sizeof(*arguments));
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return execute(path, form == LIST_SEARCH, arguments, environment);
}

#define DEFINE_LIST_WRAPPER(name, form)                                                                      \
    int name(const char *path, const char *first, ...) {                                                     \
        va_list rest;                                                                                        \
        va_start(rest, first);                                                                               \
        int result = execute_list(path, form, first, rest);                                                  \
        va_end(rest);                                                                                        \
        return result;                                                                                       \
    }
DEFINE_LIST_WRAPPER(execl, LIST_PLAIN)
DEFINE_LIST_WRAPPER(execlp, LIST_SEARCH)
DEFINE_LIST_WRAPPER(execle, LIST_WITH_ENVIRONMENT)

int execveat(int fd, const char *path, char *const arguments[], char *const environment[], int flags) {
    check_at(fd, path, arguments, environment);
    return next.execveat(fd, path, arguments, environment, flags);
}

int fexecve(int fd, char *const arguments[], char *const environment[]) {
    check_at(fd, "", arguments, environment);
    return next.fexecve(fd, arguments, environment);
}

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {
    check(path, false, arguments, environment);
    return next.posix_spawn(pid, path, actions, attributes, arguments, environment);
}

int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {
    check(file, true, arguments, environment);
    return next.posix_spawnp(pid, file, actions, attributes, arguments, environment);
}

int system(const char *command) {
    check(_PATH_BSHELL, false, NULL, environ);
    return next.system(command);
}

FILE *popen(const char *command, const char *mode) {
    check(_PATH_BSHELL, false, NULL, environ);
    return next.popen(command, mode);
}
