/* Any records in a session's perf buffers, which whoever passed them can forge,
 * between the session's verbs. */
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "daemon/lib/base/io.h"
#include "daemon/manager/outputs.h"
#include "daemon/source/kernel/kernel_source.h"
#include "ipc/clock.h"
#include "tests/fuzz/support/rig.h"

#define BUFFER_SIZE 32768
#define N_BUFFERS 2
#define N_EVENTS 3
#define MAX_STEPS 200

typedef struct Step {
    uint8_t type : 4, buffer : 1, verb : 3;
    uint8_t pid : 2, tid : 3, event : 2, has_small_words : 1;
    uint8_t misc, n_words;
    int8_t age;
} Step;

/* A sampling clock, a probe, and the output of a link; two functions that jump to one another. */
static Pb__KernelPlan *make_plan(uint8_t flags) {
    Site site = PB__SITE__INIT;
    site.kind = PB__SITE__KIND__PROBE;
    site.name = "f";
    Pb__ProbeValue value = PB__PROBE_VALUE__INIT, *values = &value;
    value.name = "x";
    value.slot = value.n_bytes = 1;
    Pb__ProbedFunction function = PB__PROBED_FUNCTION__INIT;
    function.site = &site;
    function.jumps_to = (uint32_t[]){ 0, 1 };
    function.n_jumps_to = 2;
    function.arguments = &values;
    function.n_arguments = 1;
    function.result = &value;

    Pb__ProbePoint points[] = { PB__PROBE_POINT__INIT, PB__PROBE_POINT__INIT, PB__PROBE_POINT__INIT };
    PB_SET(&points[0], enters, 0);
    PB_SET(&points[1], enters, 1);
    points[2].exit = PB__PROBE_POINT__EXIT__RETURN;
    Pb__PerfEvent events[] = { PB__PERF_EVENT__INIT, PB__PERF_EVENT__INIT, PB__PERF_EVENT__INIT };
    for (size_t i = 0; i < N_EVENTS; i++)
        events[i].id = i;
    PB_SET(&events[1], point, 0);
    PB_SET(&events[2], carries_point, true);
    Pb__PerfBuffer buffers[] = { PB__PERF_BUFFER__INIT, PB__PERF_BUFFER__INIT };
    buffers[1].holds_probes = true;

    Process row = PB__PROCESS__INIT;
    Pb__TargetThread thread = PB__TARGET_THREAD__INIT, *threads = &thread;
    row.pid = thread.tid = 1;
    thread.name = "main";
    Pb__TargetProcess process = PB__TARGET_PROCESS__INIT, *processes = &process;
    process.row = &row;
    process.threads = &threads;
    process.n_threads = 1;

    Pb__KernelPlan plan = PB__KERNEL_PLAN__INIT;
    plan.summary = "all";
    plan.functions = (Pb__ProbedFunction *[]){ &function, &function };
    plan.n_functions = 2;
    plan.points = (Pb__ProbePoint *[]){ &points[0], &points[1], &points[2] };
    plan.n_points = G_N_ELEMENTS(points);
    plan.events = (Pb__PerfEvent *[]){ &events[0], &events[1], &events[2] };
    plan.n_events = N_EVENTS;
    plan.buffers = (Pb__PerfBuffer *[]){ &buffers[0], &buffers[1] };
    plan.n_buffers = N_BUFFERS;
    plan.processes = &processes;
    plan.n_processes = 1;
    PB_SET(&plan, sched, flags & 1);
    PB_SET(&plan, sees_all_tasks, (flags & 2) != 0);
    PB_SET(&plan, sample_period_ns, flags & 4);

    uint8_t packed[512];
    g_assert(pb__kernel_plan__get_packed_size(&plan) <= sizeof(packed));
    return pb__kernel_plan__unpack(NULL, pb__kernel_plan__pack(&plan, packed), packed);
}

/* Memory stands in for the kernel's buffers. */
static PerfBuffer *start_kernel(Session *session, uint8_t flags) {
    KernelSource *source = kernel_source_new(rig_manager()->runtime, getuid());
    PerfEvents *events = kernel_source_events(source);
    *events = (PerfEvents){ .plan = make_plan(flags),
                            .fds = g_array_new(false, false, sizeof(int)),
                            .buffers = g_new0(PerfBuffer, N_BUFFERS),
                            .by_id = g_hash_table_new(g_int64_hash, g_int64_equal) };
    for (size_t i = 0; i < N_EVENTS; i++) {
        g_array_append_vals(events->fds, &(int){ eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) }, 1);
        g_hash_table_insert(events->by_id, &events->plan->events[i]->id, events->plan->events[i]);
    }
    for (size_t i = 0; i < N_BUFFERS; i++) {
        g_auto(Descriptor) memory = memfd_create("buffer", MFD_CLOEXEC);
        if (ftruncate(memory, getpagesize() + BUFFER_SIZE) < 0 ||
            !perf_buffer_map(&events->buffers[i], memory, BUFFER_SIZE, NULL))
            abort();
    }
    kernel_source_start(source, session);
    return events->buffers;
}

static void put_word(PerfBuffer *buffer, uint64_t word) {
    memcpy((uint8_t *)buffer->data + buffer->page->data_head % BUFFER_SIZE, &word, sizeof(word));
    buffer->page->data_head += sizeof(word);
}

static void put_identity(PerfBuffer *buffer, Step step) {
    put_word(buffer, (uint64_t)step.tid << 32 | step.pid);
    put_word(buffer, step.age == INT8_MIN ? 0 : monotonic_ns() - (int64_t)step.age * step.age * step.age);
    put_word(buffer, step.event);
}

static void put_record(PerfBuffer *buffer, Step step, const uint8_t **data, size_t *size) {
    uint64_t n_words = step.n_words % 16, n_bytes = step.n_words > 250 ? step.misc : (4 + n_words) * 8;
    put_word(buffer, n_bytes << 48 | (uint64_t)((step.misc & 7) | (step.misc & 0xe0) << 8) << 32 | step.type);
    if (step.type == PERF_RECORD_SAMPLE)
        put_identity(buffer, step);
    for (uint64_t i = 0, word; i < n_words; i++) {
        word = 0;
        take_bytes(data, size, &word, step.has_small_words ? 1 : sizeof(word));
        put_word(buffer, step.has_small_words ? (word & 0xf0) << 28 | (word & 0xf) : word);
    }
    if (step.type != PERF_RECORD_SAMPLE)
        put_identity(buffer, step);
}

static int capture_fd;

static bool reopen_capture(Session *session, GError **error) {
    close(capture_fd);
    capture_fd = memfd_create("capture", MFD_CLOEXEC);
    return outputs_open_passed_file(session, dup(capture_fd), error);
}

/* None of these turns the loop, so the source stays open. */
static void obey(Session *session, unsigned verb) {
    if (verb == 0 || session_state(session) >= SESSION_STOPPING)
        return;
    session_read_now(session);
    if (session_state(session) >= SESSION_STOPPING)
        return;
    if (verb == 2)
        session_flush(session, NULL, NULL);
    else if (verb == 3 || verb == 4)
        session_set_paused(session, verb == 3);
    else if (verb == 5)
        session_clear(session, reopen_capture, &(GError *){ NULL });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    capture_fd = memfd_create("capture", MFD_CLOEXEC);
    Session *session = rig_start_session((char *[]){ "all=yes", NULL }, capture_fd);
    uint8_t flags;
    take_bytes(&data, &size, &flags, sizeof(flags));
    PerfBuffer *buffers = start_kernel(session, flags);
    for (int i = 0; i < MAX_STEPS && size > 0; i++) {
        Step step;
        take_bytes(&data, &size, &step, sizeof(step));
        put_record(&buffers[step.buffer], step, &data, &size);
        obey(session, step.verb);
    }
    rig_check_session(session, capture_fd);
    close(capture_fd);
    rig_reset();
    return 0;
}
