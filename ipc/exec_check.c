#include "ipc/exec_check.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "ipc/call_plan.h"

#define SCRIPT_LINE_SIZE 256 /* the kernel reads no more of a "#!" line */
#define MAX_SCRIPT_NESTING 4
#define USE_PROBES "; --probe can trace its functions"

static const char *variable(char *const *environment, const char *name) {
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return "";
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool traces_functions(char *const *environment) {
    return strstr(variable(environment, "LD_PRELOAD"), "libtraced-functions.so");
}

static bool traces_calls(char *const *environment) {
    return strstr(variable(environment, "LD_AUDIT"), "libtraced-calls.so") &&
           variable(environment, CALL_PLAN_VARIABLE)[0];
}

/* The module's folder is LIBDIR/traced/python, or libclient/python in a build folder. */
static bool traces_python(char *const *environment) {
    const char *path = variable(environment, "PYTHONPATH");
    return strcmp(variable(environment, "TRACED_PYTHON"), "1") == 0 &&
           (strstr(path, "/traced/python") || strstr(path, "/libclient/python"));
}

bool exec_check_init(ExecCheck *check, char *const *environment) {
    *check =
        (ExecCheck){ traces_functions(environment), traces_calls(environment), traces_python(environment) };
    snprintf(check->warnings_path, sizeof(check->warnings_path), "%s",
             variable(environment, WARNINGS_VARIABLE));
    return check->functions || check->calls || check->python;
}

static void warn(const ExecCheck *check, const char *path, const char *reason) {
    char line[512];
    int length = snprintf(line, sizeof(line), "%.256s was not traced: %s\n", path, reason);
    int fd = open(check->warnings_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return;
    (void)!write(fd, line, length);
    close(fd);
}

/*
 * The dynamic linker ignores LD_PRELOAD and LD_AUDIT, and libtraced its variables, if an exec raises
 * privileges.
 */
static bool gains_privileges(const char *path) {
    struct stat file;
    struct statvfs mount;
    if (getuid() != geteuid() || getgid() != getegid())
        return true;
    if (stat(path, &file) < 0)
        return false;
    bool asks = (file.st_mode & S_ISUID && file.st_uid != getuid()) ||
                (file.st_mode & S_ISGID && file.st_gid != getgid()) ||
                (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
    return asks && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1 && statvfs(path, &mount) == 0 &&
           !(mount.f_flag & ST_NOSUID);
}

/* Returns why no library can be loaded into the program, or NULL if one can or if the file is not ELF. */
static const char *linking_problem(int fd, const char *path) {
    Elf64_Ehdr header;
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return "it is a 32-bit program";
    for (unsigned i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        char linker[64] = "";
        if (pread(fd, &segment, sizeof(segment), (off_t)(header.e_phoff + i * sizeof(segment))) < 0)
            return NULL;
        if (segment.p_type == PT_INTERP && pread(fd, linker, sizeof(linker) - 1, (off_t)segment.p_offset) > 0)
            return strstr(linker, "ld-musl") ? "it is linked with musl and not with glibc" USE_PROBES : NULL;
    }
    /* The dynamic linker has no interpreter either, and can be run as a command. */
    if (starts_with(basename(path), "ld-") || starts_with(basename(path), "ld.so"))
        return NULL;
    return "it is linked statically, so no tracer can be loaded into it" USE_PROBES;
}

/* Returns true if one of Python's own options keeps it from running the sitecustomize on PYTHONPATH. */
static bool skips_start_up_file(char *const *options) {
    for (; *options && (*options)[0] == '-' && (*options)[1] && strcmp(*options, "--") != 0; options++) {
        const char *letter = (*options)[1] == '-' ? NULL : strpbrk(*options, "IESXWcm");
        if (letter && strchr("IEScm", *letter))
            return strchr("IES", *letter);
        if (letter && !letter[1] && options[1])
            options++; /* the operand of -X or -W */
    }
    return false;
}

static const char *environment_problem(const ExecCheck *check, bool is_python, char *const *environment) {
    if (!variable(environment, "TRACED_SOCKET")[0])
        return "it was started with a cleared environment, which also hides the programs that it starts. Pass on "
               "TRACED_*, LD_PRELOAD, LD_AUDIT and PYTHONPATH";
    if (check->functions && !traces_functions(environment))
        return "it was started with another LD_PRELOAD; add to that variable instead of replacing it";
    if (check->calls && !traces_calls(environment))
        return "it was started without tracedctl's LD_AUDIT or " CALL_PLAN_VARIABLE "; pass them on";
    if (check->python && is_python && !traces_python(environment))
        return "it was started without TRACED_PYTHON or with another PYTHONPATH; add to PYTHONPATH instead of "
               "replacing it";
    return NULL;
}

static const char *program_problem(const ExecCheck *check, int fd, const char *path, char *const *options,
                                   char *const *environment) {
    bool is_python = check->python && starts_with(basename(path), "python");
    const char *problem = environment_problem(check, is_python, environment);
    if (problem || !(check->functions || check->calls || is_python))
        return problem;
    if (gains_privileges(path))
        return "it runs set-user-ID, set-group-ID or with capabilities, so it ignores tracedctl's variables; record "
               "as the user that it runs as";
    if (is_python && skips_start_up_file(options))
        return "-I, -E and -S make Python skip the start-up file that traces its calls; leave the option out, or "
               "call traced.trace_calls(True)";
    return linking_problem(fd, path);
}

/* A script is judged by its interpreter, with the one option that its first line may give. */
static void check_file(const ExecCheck *check, const char *path, char *const *options,
                       char *const *environment, int nesting) {
    char line[SCRIPT_LINE_SIZE] = "", *rest = NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_script = read(fd, line, sizeof(line) - 1) > 2 && starts_with(line, "#!");
    const char *problem = is_script ? NULL : program_problem(check, fd, path, options, environment);
    if (fd >= 0)
        close(fd);
    if (problem)
        warn(check, path, problem);

    line[strcspn(line, "\n")] = '\0';
    const char *interpreter = is_script ? strtok_r(line + 2, " \t", &rest) : NULL;
    if (interpreter && nesting < MAX_SCRIPT_NESTING)
        check_file(check, interpreter, (char *[]){ strtok_r(NULL, " \t", &rest), NULL }, environment,
                   nesting + 1);
}

static bool is_program(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

static bool find_in_path(const char *name, char found[static PATH_MAX]) {
    const char *folders = variable(environ, "PATH");
    for (const char *at = folders[0] ? folders : "/bin:/usr/bin", *end;; at = end + 1) {
        end = strchrnul(at, ':');
        snprintf(found, PATH_MAX, "%.*s%s%s", (int)(end - at), at, end > at ? "/" : "", name);
        if (is_program(found))
            return true;
        if (!*end)
            return false;
    }
}

void exec_check(const ExecCheck *check, const char *path, bool search, char *const *arguments,
                char *const *environment) {
    char found[PATH_MAX];
    if (search && !strchr(path, '/'))
        path = find_in_path(path, found) ? found : "";
    /* Shells try each folder of PATH in turn, so most paths name nothing. */
    if (is_program(path))
        check_file(check, path, arguments && *arguments ? arguments + 1 : (char *[]){ NULL }, environment, 0);
}
