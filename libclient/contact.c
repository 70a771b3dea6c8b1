#include "libclient/contact.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ipc/message.h"
#include "libclient/arena.h"

#define MS INT64_C(1000000)
#define RETRY_BUSY_NS (4 * MS)
#define RETRY_ALONE_NS (500 * MS)
#define RETRY_UNANSWERED_NS (2000 * MS) /* the daemon may have died with our hello in its queue */
#define RETRY_REFUSED_NS (10000 * MS)

static void describe_process(Hello *hello) {
    const State *state = &home->state;
    hello->pid = state->pid;
    hello->uses_counter = state->uses_counter;
    hello->missed_events = state->ancestors[0] != 0 || LOAD(state->retry_at_ns) != 0;

    /* An orphan's parent is no longer the one that forked it, so both are named. */
    bool parent_is_listed = state->ancestors[0] == (uint32_t)getppid();
    size_t n_known = 0;
    while (n_known < HELLO_MAX_ANCESTORS - 1 && state->ancestors[n_known])
        n_known++;
    memcpy(hello->ancestors, state->ancestors, n_known * sizeof(hello->ancestors[0]));
    if (!parent_is_listed)
        hello->ancestors[n_known] = getppid();

    size_t length = read_small_file("/proc/self/comm", hello->name, sizeof(hello->name));
    if (length > 0)
        hello->name[length - 1] = '\0';
    read_small_file("/proc/self/cgroup", hello->cgroup, sizeof(hello->cgroup) - 1);
    hello->command_size = read_small_file("/proc/self/cmdline", hello->command, sizeof(hello->command));
}

/* Changes the gate unless a daemon has taken it meanwhile. */
static void set_gate(uint32_t wanted) {
    uint32_t gate = LOAD(home->control.gate);
    if (gate_has_owner(gate))
        return;
    if (wanted & GATE_ON && !(gate & GATE_ON)) {
        atomic_fetch_add(&home->control.stack_epoch, 1);
        STORE(home->control.hold, HOLD_NONE);
    }
    atomic_compare_exchange_strong(&home->control.gate, &gate, wanted);
}

static int say_hello(int socket) {
    bool is_new = !arena_has_descriptor();
    int fd = is_new ? arena_create() : home->state.arena.fd;

    Hello hello = { .magic = HELLO_MAGIC, .version = HELLO_VERSION, .error = fd < 0 ? -fd : 0 };
    describe_process(&hello);
    if (fd >= 0) {
        STORE(home->control.refusal, 0);
        set_gate(GATE_ON);
    }
    ssize_t n = message_send(socket, &hello, sizeof(hello), &fd, fd >= 0, MSG_DONTWAIT);
    if (fd >= 0 && is_new)
        arena_keep_descriptor(fd);
    if (fd < 0)
        return fd;
    return n < 0 ? (int)n : 0;
}

/* A daemon whose queue is full exists, so the process records in the meantime. */
static bool record_while_waiting(void) {
    if (!home->state.arena.attached) {
        int fd = arena_create();
        if (fd < 0)
            return false;
        arena_keep_descriptor(fd);
    }
    set_gate(GATE_ON | GATE_ORPHAN);
    return true;
}

/* Under `record --lossless` a process waits for room in the daemon's queue, once, as it would for its ring.
 */
static int connect_to_daemon(void) {
    int socket = message_connect(message_socket_path(), SOCK_NONBLOCK);
    if (socket != -EAGAIN || LOAD(home->state.retry_at_ns) != 0 ||
        !number_from_environment("TRACED_LOSSLESS"))
        return socket;
    for (int64_t waited_ns = 0; socket == -EAGAIN && waited_ns < LOSSLESS_PATIENCE_NS;
         waited_ns += RETRY_BUSY_NS) {
        nanosleep(&(struct timespec){ 0, RETRY_BUSY_NS }, NULL);
        socket = message_connect(message_socket_path(), SOCK_NONBLOCK);
    }
    return socket;
}

/* Returns how long to wait before the next attempt. */
static int64_t attempt(void) {
    if (atomic_exchange(&home->control.refusal, 0)) {
        state_note_failure(EAGAIN);
        set_gate(GATE_ALONE);
        return RETRY_REFUSED_NS;
    }

    int socket = connect_to_daemon();
    int r = socket < 0 ? socket : say_hello(socket);
    if (socket >= 0)
        close(socket);
    state_note_failure(-r);

    if (r == 0)
        return RETRY_UNANSWERED_NS;
    if (socket == -EAGAIN && record_while_waiting())
        return RETRY_BUSY_NS;
    set_gate(GATE_ALONE);
    return RETRY_ALONE_NS;
}

static bool attempt_is_due(int64_t now_ns) {
    uint32_t gate = LOAD(home->control.gate);
    bool daemon_just_left = (gate & ~GATE_ON) == GATE_ORPHAN && LOAD(home->state.failure) == FAILURE_NONE;
    return !gate_has_owner(gate) && (daemon_just_left || now_ns >= LOAD(home->state.retry_at_ns));
}

void contact_maintain(int64_t now_ns) {
    if (!attempt_is_due(now_ns) || holds_state_lock)
        return;
    HOLD_STATE_LOCK();
    pid_t pid = getpid();
    if (pid < 0)
        state_note_failure(EPERM);
    /* A vforked child shares our memory, but the daemon would take its hello for another process's. */
    if (attempt_is_due(now_ns) && home->state.pid == pid)
        STORE(home->state.retry_at_ns, now_ns + attempt());
}

void contact_before_exit(void) {
    if (LOAD(home->control.gate) != (GATE_ON | GATE_ORPHAN))
        return;
    HOLD_STATE_LOCK();
    attempt();
}

void contact_wake_daemon(void) {
    if (LOAD(home->control.wakeup) != WAKEUP_ARMED ||
        atomic_exchange(&home->control.wakeup, WAKEUP_IDLE) != WAKEUP_ARMED)
        return;
    int saved_errno = errno;
    syscall(SYS_futex, &home->control.wakeup, FUTEX_WAKE, 1);
    errno = saved_errno;
}
