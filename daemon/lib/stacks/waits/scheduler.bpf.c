/*
 * Follows the waits of threads inside the kernel, and writes one record for each wait that is worth keeping.
 *
 * How long a wait will be is unknown when it begins, and by its end the thread's memory is out of reach. So a
 * thread that leaves the CPU has its system call, object and stack noted in maps. Its wake-up adds the waker.
 * When it gets the CPU again, the length decides what goes to the ring: every long wait, short ones within a
 * budget, and a stack for each half millisecond of waiting. What is left out is counted.
 *
 * A process that wakes a followed thread, or that such a thread wakes, becomes a peer and is followed too,
 * for its long waits only. A request wakes its server, so the server is followed before it starts on the
 * answer.
 *
 * A wake-up inside an interrupt has nothing to do with the thread that was interrupted. The last programs of
 * this file note which interrupt each CPU is serving. They, and all others here, only read.
 */
#include "daemon/lib/stacks/waits/objects.bpf.h"
#include "daemon/lib/stacks/waits/stacks.bpf.h"

#define MAX_THREADS 65536
#define MAX_PEERS 256
#define MAX_HOPS 2
#define MAX_COPIES 512
#define MAX_NAMESPACE_DEPTH 8
#define NOT_FOLLOWED (MAX_HOPS + 1)
#define STACK_EVERY_NS 500000
#define VERY_LONG_WAIT_NS 5000000
#define STACKS_PER_CPU 1000 /* in each window, and as many again for very long waits */
#define LONG_TURN_NS 500000
#define OWN_FRAMES 3 /* So many of the innermost frames belong to this program and its tracepoint. */

#define MAP(name, kind, flags, n, Value)                                                                     \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_##kind);                                                                   \
        __uint(map_flags, flags);                                                                            \
        __uint(max_entries, n);                                                                              \
        __type(key, __u32);                                                                                  \
        __type(value, Value);                                                                                \
    } name SEC(".maps")

typedef struct Cpu {
    __s64 switched_ns, hog_left_ns;
    Party hog; /* This is the last thread that had a long turn. */
    WaitBudget stacks[2];
    Party interrupt;      /* A hardware interrupt or a timer is being served. */
    __u32 soft_interrupt; /* PartyKind */
    __u64 local_sender;   /* This task has queued a packet for this host, and will deliver it itself. */
} Cpu;

MAP(targets, HASH, BPF_F_NO_PREALLOC, MAX_THREADS, __u32);
MAP(peers, LRU_HASH, 0, MAX_PEERS, __u32); /* The value is the number of hops. */
MAP(threads, HASH, BPF_F_NO_PREALLOC, MAX_THREADS, FollowedThread);
MAP(recipes, HASH, BPF_F_NO_PREALLOC, MAX_THREADS, FramesRecipe);
MAP(copies, LRU_HASH, 0, MAX_COPIES, StackRecord);
MAP(cpus, PERCPU_ARRAY, 0, 1, Cpu);
MAP(scratch, PERCPU_ARRAY, 0, 1, StackRecord);
MAP(zeros, ARRAY, 0, 1, StackRecord);
MAP(unfollowed, ARRAY, 0, 1, __u64); /* This counts the waits for which `threads` had no room. */

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

const volatile SchedulerSettings settings;
char program_license[] SEC("license") = "Dual MIT/GPL";

static __always_inline void *only_value(void *map) {
    __u32 key = 0;
    return bpf_map_lookup_elem(map, &key);
}

/* Returns 0 for a thread outside our pid namespace, and for the idle task. */
static __always_inline __u32 tid_of(struct task_struct *task) {
    if (!settings.pid_namespace)
        return task->pid;
    struct pid *pid = task->thread_pid;
    struct upid *numbers =
        (void *)BPF_CORE_READ(task, thread_pid) + bpf_core_field_offset(struct pid, numbers);
    for (__u32 level = 1; level <= MAX_NAMESPACE_DEPTH && level <= pid->level; level++) {
        struct upid number;
        bpf_probe_read_kernel(&number, sizeof(number), numbers + level);
        struct pid_namespace *namespace = number.ns;
        if (BPF_CORE_READ(namespace, ns.inum) == settings.pid_namespace)
            return number.nr;
    }
    return 0;
}

static __always_inline __u32 pid_of(struct task_struct *task) {
    return settings.pid_namespace ? tid_of(task->group_leader) : task->tgid;
}

static __always_inline __u32 count_hops(__u32 pid) {
    if (!pid)
        return NOT_FOLLOWED;
    if (bpf_map_lookup_elem(&targets, &pid))
        return 0;
    __u32 *n_hops = bpf_map_lookup_elem(&peers, &pid);
    return n_hops ? *n_hops : NOT_FOLLOWED;
}

static __always_inline FollowedThread *follow_thread(__u32 pid, __u32 tid, __u32 n_hops) {
    FollowedThread *thread = bpf_map_lookup_elem(&threads, &tid);
    void *blank = thread ? NULL : only_value(&zeros);
    if (blank) {
        bpf_map_update_elem(&threads, &tid, blank, BPF_NOEXIST);
        if ((thread = bpf_map_lookup_elem(&threads, &tid))) {
            thread->wait.start_ns = UNSEEN_START;
            thread->wait.flags = WAIT_IS_BLOCKED;
            thread->wait.call = CALL_UNKNOWN;
        }
    }
    if (thread)
        thread->wait.header = (RecordHeader){ .pid = pid, .tid = tid, .n_hops = n_hops };
    return thread;
}

static __always_inline void describe(Party *party, struct task_struct *task, struct task_struct *namesake) {
    *party = (Party){ PARTY_THREAD, pid_of(task), tid_of(task) };
    if (party->tid)
        bpf_core_read(party->name, sizeof(party->name), &namesake->comm);
    else
        party->kind = task->flags & PF_KTHREAD ? PARTY_KERNEL : PARTY_OUTSIDE;
}

/* Since Linux 6.18 the kernel throttles each task. Before, it throttled the cgroup's whole queue. */
static __always_inline bool is_throttled(struct task_struct *task) {
    if (bpf_core_field_exists(task->throttled))
        return task->throttled;
    return bpf_core_field_exists(struct cfs_rq, throttle_count) && task->se.cfs_rq->throttle_count > 0;
}

/* The analyser cannot know that a field has one of the four sizes that the macro handles. */
static __always_inline bool waits_for_io(struct task_struct *task) {
    return BPF_CORE_READ_BITFIELD(task, in_iowait); // NOLINT(clang-analyzer-core.uninitialized.Assign)
}

static __always_inline bool may_send_stack(Cpu *cpu, __s64 length_ns, __s64 now_ns) {
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) / 2 &&
           wait_budget_take(length_ns >= VERY_LONG_WAIT_NS ? &cpu->stacks[1] : &cpu->stacks[0], now_ns,
                            STACKS_PER_CPU);
}

static __always_inline void send_stack(StackRecord *record) {
    __u64 size = stack_record_size(record);
    if (size <= sizeof(*record))
        bpf_ringbuf_output(&ring, record, size, BPF_RB_NO_WAKEUP);
}

static __always_inline bool send_wait(WaitRecord *wait, RecordKind kind, __s64 now_ns) {
    wait->header.kind = kind;
    wait->header.ns = now_ns;
    __u64 size = wait->object.has_text ? sizeof(*wait) : __builtin_offsetof(WaitRecord, object.text);
    return bpf_ringbuf_output(&ring, wait, size, BPF_RB_NO_WAKEUP) == 0;
}

static __always_inline StackRecord *copy_of(__u32 tid) {
    StackRecord *copy = bpf_map_lookup_elem(&copies, &tid);
    void *blank = copy ? NULL : only_value(&zeros);
    if (!blank)
        return copy;
    bpf_map_update_elem(&copies, &tid, blank, BPF_ANY);
    return bpf_map_lookup_elem(&copies, &tid);
}

/* A thread that is over its budget switches very often, so only the top of its stack is copied. */
static __always_inline void note_cause(void *context, FollowedThread *thread, struct task_struct *task) {
    WaitRecord *wait = &thread->wait;
    __u32 tid = wait->header.tid;
    StackRecord *copy = copy_of(tid);
    if (!copy)
        return;
    bpf_probe_read_kernel(copy->registers, sizeof(copy->registers), (void *)bpf_task_pt_regs(task));
    __u64 call = (__u32)copy->registers[WORD_CALL];
    wait->call = call;
    wait->arguments[0] = copy->registers[WORD_FIRST];
    wait->arguments[1] = copy->registers[WORD_SECOND];
    wait->arguments[2] = copy->registers[WORD_THIRD];
    if (call < MAX_CALL_NUMBER)
        read_object(wait, task, settings.operands[call & (MAX_CALL_NUMBER - 1)]);

    copy->start_ns = wait->start_ns;
    copy_stack(copy, task, thread->budget.n_waits > settings.max_short_waits ? 2 : WAIT_STACK_PAGES,
               bpf_map_lookup_elem(&recipes, &tid));
    /* The kernel's frames are costly, and say more than the call's name only where the wait is inside the
     * kernel. */
    long size = wait->flags & WAIT_IS_UNINTERRUPTIBLE
                    ? bpf_get_stack(context, copy->kernel_frames, sizeof(copy->kernel_frames), OWN_FRAMES)
                    : 0;
    copy->n_kernel_frames = size > 0 ? (__u64)size / sizeof(__u64) : 0;
}

static __always_inline void begin_wait(void *context, struct task_struct *task, __u32 state, __s64 now_ns) {
    __u32 pid = pid_of(task), n_hops = count_hops(pid);
    if (n_hops == NOT_FOLLOWED || task->flags & PF_EXITING)
        return;
    FollowedThread *thread = follow_thread(pid, tid_of(task), n_hops);
    __u64 *n_unfollowed = thread ? NULL : only_value(&unfollowed);
    if (n_unfollowed)
        __sync_fetch_and_add(n_unfollowed, 1);
    if (!thread)
        return;
    WaitRecord *wait = &thread->wait;
    wait->start_ns = now_ns;
    wait->call = CALL_UNKNOWN;
    __builtin_memset(&wait->object, 0, __builtin_offsetof(WaitObject, text));
    wait->flags = !state && is_throttled(task) ? WAIT_IS_THROTTLED : 0;
    if (!state)
        return;
    wait->flags = WAIT_IS_BLOCKED | (state & TASK_UNINTERRUPTIBLE ? WAIT_IS_UNINTERRUPTIBLE : 0) |
                  (state & TASK_STOPPED_OR_TRACED ? WAIT_IS_STOPPED : 0) |
                  (waits_for_io(task) ? WAIT_IS_FOR_IO : 0);
    note_cause(context, thread, task);
}

/* The thread that hands over the CPU may have had it only for a moment, after another had a long turn. */
static __always_inline void note_rival(WaitRecord *wait, const Cpu *cpu, struct task_struct *leaving,
                                       __s64 now_ns) {
    __s64 ready_ns = wait->flags & WAIT_IS_BLOCKED ? wait->woken_ns : wait->start_ns;
    wait->rival.kind = PARTY_NONE;
    if (wait->flags & WAIT_IS_BLOCKED && now_ns - ready_ns < LONG_WAIT_NS)
        return;
    if (cpu->hog_left_ns - ready_ns > now_ns - cpu->switched_ns)
        wait->rival = cpu->hog;
    else if (leaving->pid)
        describe(&wait->rival, leaving, leaving->group_leader);
}

static __always_inline void send_stack_if_due(FollowedThread *thread, Cpu *cpu, __s64 now_ns) {
    WaitRecord *wait = &thread->wait;
    __s64 length_ns = wait->woken_ns - wait->start_ns;
    thread->stackless_ns += length_ns > 0 ? length_ns : 0;
    if (thread->stackless_ns < STACK_EVERY_NS)
        return;
    thread->stackless_ns = 0;
    __u32 tid = wait->header.tid;
    StackRecord *copy = bpf_map_lookup_elem(&copies, &tid);
    if (!copy || copy->start_ns != wait->start_ns || !may_send_stack(cpu, length_ns, now_ns))
        return;
    copy->header = (RecordHeader){ now_ns, wait->header.pid, tid, RECORD_STACK, wait->header.n_hops };
    send_stack(copy);
}

static __always_inline void end_wait(struct task_struct *task, Cpu *cpu, struct task_struct *leaving,
                                     __s64 now_ns) {
    __u32 tid = tid_of(task);
    FollowedThread *thread = tid ? bpf_map_lookup_elem(&threads, &tid) : NULL;
    if (!thread || !thread->wait.start_ns)
        return;
    WaitRecord *wait = &thread->wait;
    bool is_target = wait->header.n_hops == 0, is_kept = now_ns - wait->start_ns >= LONG_WAIT_NS;
    if (!is_kept)
        is_kept = wait_budget_take(&thread->budget, now_ns, settings.max_short_waits) && is_target;
    if (is_kept) {
        note_rival(wait, cpu, leaving, now_ns);
        if (wait->flags & WAIT_IS_BLOCKED)
            send_stack_if_due(thread, cpu, now_ns);
    }
    if (is_kept && send_wait(wait, RECORD_WAIT, now_ns)) {
        wait->dropped_ns = 0;
    } else if (is_kept || is_target) {
        wait->dropped_ns = wait->dropped_ns ?: wait->start_ns;
        wait->n_dropped++;
    }
    wait->start_ns = wait->woken_ns = 0;
    wait->waker.kind = PARTY_NONE;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments) {
    struct task_struct *leaving = (void *)arguments[1], *coming = (void *)arguments[2];
    Cpu *cpu = only_value(&cpus);
    if (!cpu)
        return 0;
    __s64 now_ns = bpf_ktime_get_ns();
    end_wait(coming, cpu, leaving, now_ns);
    if (leaving->pid && now_ns - cpu->switched_ns >= LONG_TURN_NS) {
        describe(&cpu->hog, leaving, leaving->group_leader);
        cpu->hog_left_ns = now_ns;
    }
    cpu->switched_ns = now_ns;
    begin_wait(arguments, leaving, (bool)arguments[0] ? 0 : arguments[3], now_ns);
    return 0;
}

/* Our own processes wake the targets and are woken by them, and are no part of their work. */
static __always_inline bool is_ours(struct task_struct *task) {
    char name[6];
    bpf_core_read(name, sizeof(name), &task->group_leader->comm);
    return name[0] == 't' && name[1] == 'r' && name[2] == 'a' && name[3] == 'c' && name[4] == 'e' &&
           name[5] == 'd';
}

/* Returns the process's number of hops, now that it has met one with `others_hops`. */
static __always_inline __u32 meet(struct task_struct *task, __u32 pid, __u32 n_hops, __u32 others_hops) {
    __u32 fewer = others_hops + 1;
    if (fewer >= n_hops || !pid || task->flags & (PF_KTHREAD | PF_EXITING) || is_ours(task))
        return n_hops;
    bpf_map_update_elem(&peers, &pid, &fewer, BPF_ANY);
    return fewer;
}

static __always_inline void send_wakers_stack(const WaitRecord *wait, struct task_struct *waker,
                                              __u32 n_hops) {
    StackRecord *copy = only_value(&scratch);
    __u32 tid = wait->waker.tid;
    if (!copy)
        return;
    copy->header = (RecordHeader){ wait->woken_ns, wait->waker.pid, tid, RECORD_WAKERS_STACK, n_hops };
    copy->start_ns = wait->start_ns;
    copy->woken_tid = wait->header.tid;
    bpf_probe_read_kernel(copy->registers, sizeof(copy->registers), (void *)bpf_task_pt_regs(waker));
    copy_stack(copy, waker, WAIT_STACK_PAGES, bpf_map_lookup_elem(&recipes, &tid));
    send_stack(copy);
}

/* Returns PARTY_THREAD if the current thread itself is at work. */
static __always_inline PartyKind current_party(const Cpu *cpu, struct task_struct *current) {
    if (cpu->interrupt.kind)
        return cpu->interrupt.kind;
    if (cpu->soft_interrupt && (cpu->soft_interrupt != PARTY_NETWORK || cpu->local_sender != (__u64)current))
        return cpu->soft_interrupt;
    return current->pid ? PARTY_THREAD : PARTY_KERNEL;
}

/* A wake-up may come just before its thread has left the CPU, so begin_wait() leaves the waker as it is. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments) {
    struct task_struct *woken = (void *)arguments[0], *waker = bpf_get_current_task_btf();
    Cpu *cpu = only_value(&cpus);
    __u32 pid = pid_of(woken);
    if (!cpu || !pid || woken->flags & PF_EXITING)
        return 0;
    PartyKind kind = current_party(cpu, waker);
    __u32 n_hops = count_hops(pid), wakers_hops = NOT_FOLLOWED,
          wakers_pid = kind == PARTY_THREAD ? pid_of(waker) : 0;
    /* Whoever ends a wait for the disk has only finished the transfer. */
    if (wakers_pid && !waits_for_io(woken)) {
        wakers_hops = wakers_pid == pid ? n_hops : count_hops(wakers_pid);
        n_hops = meet(woken, pid, n_hops, wakers_hops);
        wakers_hops = meet(waker, wakers_pid, wakers_hops, n_hops);
    }
    FollowedThread *thread = n_hops == NOT_FOLLOWED ? NULL : follow_thread(pid, tid_of(woken), n_hops);
    if (!thread)
        return 0;

    WaitRecord *wait = &thread->wait;
    wait->woken_ns = bpf_ktime_get_ns();
    wait->flags |= !bpf_core_field_exists(woken->throttled) && is_throttled(woken) ? WAIT_IS_THROTTLED : 0;
    if (kind == PARTY_THREAD) {
        describe(&wait->waker, waker, waker);
    } else {
        wait->waker = cpu->interrupt;
        wait->waker.kind = kind;
    }
    __s64 length_ns = wait->woken_ns - wait->start_ns;
    if (wait->start_ns && length_ns >= STACK_EVERY_NS && wakers_hops != NOT_FOLLOWED &&
        !(waker->flags & PF_EXITING) && may_send_stack(cpu, length_ns, wait->woken_ns))
        send_wakers_stack(wait, waker, wakers_hops);
    return 0;
}

/* A new thread waits for a CPU from its birth. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments) {
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    __u32 pid = pid_of(child), n_hops = 0;
    if (count_hops(pid_of(parent)) != 0)
        return 0;
    bpf_map_update_elem(&targets, &pid, &n_hops, BPF_NOEXIST);
    FollowedThread *thread = follow_thread(pid, tid_of(child), 0);
    if (!thread)
        return 0;
    thread->wait.start_ns = bpf_ktime_get_ns();
    thread->wait.flags = 0;
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];
    __u32 pid = pid_of(task), tid = tid_of(task);
    FollowedThread *thread = bpf_map_lookup_elem(&threads, &tid);
    if (thread) {
        send_wait(&thread->wait, RECORD_EXIT, bpf_ktime_get_ns());
        bpf_map_delete_elem(&threads, &tid);
    }
    if (task->signal->live.counter == 0) {
        bpf_map_delete_elem(&targets, &pid);
        bpf_map_delete_elem(&peers, &pid);
    }
    return 0;
}

static __always_inline Cpu *set_interrupt(PartyKind kind) {
    Cpu *cpu = only_value(&cpus);
    if (cpu)
        cpu->interrupt.kind = kind;
    return cpu;
}

SEC("tp_btf/irq_handler_entry")
int on_irq(__u64 *arguments) {
    Cpu *cpu = set_interrupt(PARTY_DEVICE);
    if (cpu)
        bpf_probe_read_kernel_str(cpu->interrupt.name, WAIT_NAME_SIZE,
                                  ((struct irqaction *)arguments[1])->name);
    return 0;
}

SEC("tp_btf/irq_handler_exit")
int on_irq_end(void) {
    set_interrupt(PARTY_NONE);
    return 0;
}

SEC("tp_btf/hrtimer_expire_entry")
int on_timer(void) {
    set_interrupt(PARTY_TIMER);
    return 0;
}

SEC("tp_btf/hrtimer_expire_exit")
int on_timer_end(void) {
    set_interrupt(PARTY_NONE);
    return 0;
}

SEC("tp_btf/softirq_entry")
int on_softirq(__u64 *arguments) {
    Cpu *cpu = only_value(&cpus);
    __u32 number = arguments[0];
    if (!cpu)
        return 0;
    if (number == TIMER_SOFTIRQ || number == HRTIMER_SOFTIRQ)
        cpu->soft_interrupt = PARTY_TIMER;
    else if (number == NET_RX_SOFTIRQ || number == NET_TX_SOFTIRQ)
        cpu->soft_interrupt = PARTY_NETWORK;
    else
        cpu->soft_interrupt = number == BLOCK_SOFTIRQ ? PARTY_DISK : PARTY_KERNEL;
    return 0;
}

SEC("tp_btf/softirq_exit")
int on_softirq_end(__u64 *arguments) {
    Cpu *cpu = only_value(&cpus);
    if (!cpu)
        return 0;
    cpu->soft_interrupt = PARTY_NONE;
    if ((__u32)arguments[0] == NET_RX_SOFTIRQ)
        cpu->local_sender = 0;
    return 0;
}

/* Loopback and veth deliver a packet in a soft interrupt that runs at once,
 * inside the sender's system call. */
SEC("tp_btf/netif_rx")
int on_local_packet(void) {
    Cpu *cpu = only_value(&cpus);
    if (cpu && !cpu->interrupt.kind && !cpu->soft_interrupt)
        cpu->local_sender = bpf_get_current_task();
    return 0;
}
