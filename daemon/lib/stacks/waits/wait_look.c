#include "daemon/lib/stacks/waits/wait_look.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/stacks/system_calls.h"

#define N_LINE_WORDS 9 /* The call's number, its six arguments, the stack pointer and the program counter */

G_STATIC_ASSERT(sizeof(PythonFrame) == WAIT_PYTHON_FRAME_SIZE && WAIT_PYTHON_FRAMES == PYTHON_MANY_FRAMES);

static ssize_t read_memory(pid_t tid, uint64_t address, void *ret, size_t size) {
    return process_vm_readv(tid, &(struct iovec){ ret, size }, 1,
                            &(struct iovec){ (void *)(uintptr_t)address, size }, 1, 0);
}

/* A copy of the descriptor tells the addresses at once,
 * where /proc/net would list every socket of the host. */
static void read_socket(WaitObject *object, pid_t pid, int number) {
    g_auto(Descriptor) pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    g_auto(Descriptor) fd = (int)syscall(SYS_pidfd_getfd, pidfd, number, 0);
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    } address = { .local = { 0 } };
    socklen_t size = sizeof(address);
    object->is_listening = getpeername(fd, &address.any, &size) < 0;
    if (object->is_listening || size == sizeof(sa_family_t)) {
        size = sizeof(address);
        if (getsockname(fd, &address.any, &size) < 0)
            return;
    }
    object->family = address.any.sa_family;
    object->port = ntohs(address.v4.sin_port);
    if (object->family == AF_INET)
        memcpy(object->address, &address.v4.sin_addr, sizeof(address.v4.sin_addr));
    else if (object->family == AF_INET6)
        memcpy(object->address, &address.v6.sin6_addr, sizeof(address.v6.sin6_addr));
    if (object->family != AF_UNIX || size == sizeof(sa_family_t))
        return;
    object->has_text = true;
    memcpy(object->text, address.local.sun_path, sizeof(address.local.sun_path));
    object->text[0] = (char)(object->text[0] ?: '@');
}

static void read_descriptor(WaitObject *object, pid_t pid, pid_t tid, int fd) {
    g_autofree char *link = g_strdup_printf("/proc/%d/fd/%d", tid, fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    /* The file may be on a server that hangs, which may be the very reason for the wait. */
    struct statx status;
    if (!path || statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) < 0)
        return;
    object->mode = status.stx_mode;
    object->inode = status.stx_ino;
    if (S_ISSOCK(object->mode))
        read_socket(object, pid, fd);
    else if (g_str_has_prefix(path, "anon_inode:["))
        object->has_text = g_snprintf(object->text, WAIT_TEXT_SIZE, "/%s", strchr(path, '[')) > 0;
    else if (path[0] == '/')
        object->has_text = g_strlcpy(object->text, path, WAIT_TEXT_SIZE) > 0;
}

static void read_object(WaitRecord *wait, pid_t pid, pid_t tid) {
    const SystemCall *call = system_call_find(wait->call);
    CallOperand operand = call ? call->operand : OPERAND_NONE;
    WaitObject *object = &wait->object;
    *object = (WaitObject){ 0 };
    int fd = (int)wait->arguments[0];
    if (operand == OPERAND_DESCRIPTOR || (operand == OPERAND_POLL && wait->arguments[1] == 1 &&
                                          read_memory(tid, wait->arguments[0], &fd, sizeof(fd)) > 0))
        read_descriptor(object, pid, tid, fd);
    else if (operand == OPERAND_FUTEX)
        read_memory(tid, wait->arguments[0], object->futex_words, sizeof(object->futex_words));
    else if (operand == OPERAND_FIRST_PATH || operand == OPERAND_SECOND_PATH)
        object->has_text = read_memory(tid, wait->arguments[operand == OPERAND_SECOND_PATH], object->text,
                                       WAIT_TEXT_SIZE - 1) > 0;
}

static ThreadCopy copy_of(const StackRecord *record) {
#ifdef __x86_64__
    /* This gives the word of struct pt_regs for each of DWARF's registers. */
    static const uint8_t words[] = { 10, 12, 11, 5, 13, 14, 4, WORD_SP, 9, 8, 7, 6, 3, 2, 1, 0 };
#else
    static const uint8_t words[] = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                     16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, WORD_SP };
#endif
    uint64_t sp = record->registers[WORD_SP], skipped = record->n_pages ? sp % WAIT_PAGE_SIZE : 0;
    ThreadCopy copy = { { record->registers[WORD_PC] },
                        { sp, record->data + skipped, (size_t)record->n_pages * WAIT_PAGE_SIZE - skipped } };
    for (unsigned i = 0; i < G_N_ELEMENTS(words); i++)
        if (record->has_all_registers || i == REGISTER_SP)
            registers_set(&copy.registers, i, record->registers[words[i]]);
    return copy;
}

bool stack_record_unwind(const StackRecord *record, ProcessStacks *process, pid_t tid, PythonThread *python,
                         RawStack *ret) {
    ret->depth = ret->is_cut = 0;
    for (uint32_t i = 0; i < record->n_kernel_frames; i++)
        raw_stack_push(ret, (RawFrame){ RAW_KERNEL, true, .address = record->kernel_frames[i] - 1 });
    PythonFrames frames;
    frames.root = record->python_root;
    frames.n = record->n_python_frames;
    memcpy(frames.frames, record->data + (size_t)record->n_pages * WAIT_PAGE_SIZE,
           frames.n * sizeof(PythonFrame));
    ThreadCopy copy = copy_of(record);
    return process_stacks_take_past(process, tid, &copy, python, &frames, ret);
}

static StackRecord *read_stack(ProcessStacks *process, pid_t tid, PythonThread *python, uint64_t sp,
                               uint64_t pc) {
    StackRecord *record = g_new0(StackRecord, 1);
    uint64_t skipped = sp % WAIT_PAGE_SIZE;
    record->registers[WORD_SP] = sp;
    record->registers[WORD_PC] = pc;
    ssize_t n = read_memory(tid, sp, record->data + skipped, WAIT_STACK_PAGES * WAIT_PAGE_SIZE - skipped);
    record->n_pages = n > 0 ? (skipped + n) / WAIT_PAGE_SIZE : 0;
    /* Unwinding is what finds an interpreter, and the thread's state in it. */
    g_autofree RawStack *unused = g_new(RawStack, 1);
    stack_record_unwind(record, process, tid, python, unused);
    if (process->python && python->recipe.root_address) {
        g_autofree PythonFrames *frames = g_new(PythonFrames, 1);
        python_copy_frames(process->python, &python->recipe, frames);
        record->python_root = frames->root;
        record->n_python_frames = MIN(frames->n, WAIT_PYTHON_FRAMES);
        memcpy(record->data + (size_t)record->n_pages * WAIT_PAGE_SIZE, frames->frames,
               record->n_python_frames * sizeof(PythonFrame));
    }
    return g_realloc(record, stack_record_size(record));
}

/* /proc cannot tell a wait for the disk from others inside the kernel.
 * Outside a call, it is the likely one. */
static uint32_t flags_of(char state, bool is_in_call) {
    if (state == 'T' || state == 't')
        return WAIT_IS_BLOCKED | WAIT_IS_STOPPED;
    if (state == 'D')
        return WAIT_IS_BLOCKED | WAIT_IS_UNINTERRUPTIBLE | (is_in_call ? 0 : WAIT_IS_FOR_IO);
    return WAIT_IS_BLOCKED;
}

/* The line is "running", or the call's number, its six arguments unless the number is -1, and the two
 * registers. */
StackRecord *wait_look(ProcessStacks *process, pid_t tid, PythonThread *python, WaitRecord *wait) {
    g_autofree char *line = procfs_read(tid, "syscall", NULL);
    if (!line)
        return NULL;
    uint64_t words[N_LINE_WORDS] = { 0 };
    size_t n = 0;
    for (char *at = line; n < N_LINE_WORDS && *at != '\n' && *at != 'r' && *at; n++)
        words[n] = strtoull(at, &at, 0);
    ProcessStat stat;
    if (n < 3 || !procfs_stat(tid, &stat) || stat.state == 'R' || process_has_ended(&stat)) {
        errno = EAGAIN;
        return NULL;
    }
    wait->call = (int32_t)words[0];
    memcpy(wait->arguments, &words[1], sizeof(wait->arguments));
    wait->flags = flags_of(stat.state, wait->call >= 0);
    read_object(wait, process->pid, tid);
    return read_stack(process, tid, python, words[n - 2], words[n - 1]);
}
