#include "daemon/source/kernel/perf_events.h"

#include <errno.h>
#include <sys/socket.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/procfs.h"
#include "daemon/lib/base/units.h"
#include "daemon/runtime/closer.h"
#include "daemon/runtime/worker.h"

#define MAX_STATIC_ARGUMENTS 12
#define MAX_CLOSERS 16
#define BUFFERS_PER_CPU 2
#define MALLOC_OVERHEAD 16

static bool function_is_sound(const Pb__KernelPlan *plan, const Pb__ProbedFunction *function) {
    for (size_t i = 0; i < function->n_jumps_to; i++)
        if (function->jumps_to[i] >= plan->n_functions)
            return false;
    return (function->site->kind == PB__SITE__KIND__PROBE || function->site->kind == PB__SITE__KIND__MARK) &&
           function->n_arguments <= PERF_MAX_ARGUMENTS && function->n_jumps_to <= plan->n_functions;
}

static bool point_is_sound(const Pb__KernelPlan *plan, const Pb__ProbePoint *point) {
    return (!point->has_enters || point->enters < plan->n_functions) &&
           (!point->has_static_probe || point->static_probe < plan->n_functions) &&
           point->n_static_arguments <= MAX_STATIC_ARGUMENTS;
}

static bool plan_is_sound(const Pb__KernelPlan *plan) {
    bool sound =
        plan->n_buffers <= MIN(plan->n_events, BUFFERS_PER_CPU * (size_t)sysconf(_SC_NPROCESSORS_CONF)) &&
        plan->sample_period_ns <= NS_PER_S;
    for (size_t i = 0; i < plan->n_events; i++)
        sound &= plan->events[i]->buffer < plan->n_buffers &&
                 (!plan->events[i]->has_point || plan->events[i]->point < plan->n_points);
    for (size_t i = 0; i < plan->n_points; i++)
        sound &= point_is_sound(plan, plan->points[i]);
    for (size_t i = 0; i < plan->n_functions; i++)
        sound &= function_is_sound(plan, plan->functions[i]);
    return sound;
}

static void *allocate_within(void *context, size_t size) {
    UnpackBudget *budget = context;
    budget->used += size + MALLOC_OVERHEAD;
    return budget->used <= budget->limit ? malloc(size) : NULL;
}

static void release(G_GNUC_UNUSED void *context, void *pointer) {
    free(pointer);
}

ProtobufCMessage *unpack_within(UnpackBudget *budget, const ProtobufCMessageDescriptor *type,
                                const uint8_t *packed, size_t size) {
    return protobuf_c_message_unpack(type, &(ProtobufCAllocator){ allocate_within, release, budget }, size,
                                     packed);
}

static bool read_plan(PerfEvents *events, int fd, size_t size, uint64_t max_bytes, GError **error) {
    UnpackBudget budget = { 0, max_bytes };
    g_autofree uint8_t *packed = allocate_within(&budget, size);
    if (packed && read_fully_at(fd, packed, size, 0))
        events->plan = (Pb__KernelPlan *)unpack_within(&budget, &pb__kernel_plan__descriptor, packed, size);
    if (budget.used > budget.limit)
        return fail(error, "the plan of kernel events would pass the daemon's limit --max-name-memory");
    events->plan_bytes = budget.used - size;
    return (events->plan && plan_is_sound(events->plan)) ||
           fail(error, "the plan of kernel events is malformed");
}

static size_t count_descriptors(const Pb__KernelPlan *plan) {
    return plan->n_events + plan->n_links;
}

/*
 * Checks that a descriptor is of the kind that the plan names. Any other file could be cut short under its
 * mapping, or stall a read or a close. No real path looks like these names.
 */
static bool is_next_in_plan(const PerfEvents *events, int fd) {
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *kind = g_file_read_link(link, NULL);
    if (events->fds->len < events->plan->n_events)
        return g_strcmp0(kind, "anon_inode:[perf_event]") == 0;
    return g_strcmp0(kind, "anon_inode:bpf_link") == 0;
}

static bool take_descriptors(PerfEvents *events, int socket, GError **error) {
    size_t n_wanted = count_descriptors(events->plan);
    while (events->fds->len < n_wanted) {
        char byte;
        Descriptors batch = { 0 };
        if (message_receive(socket, &byte, 1, &batch, MSG_DONTWAIT) <= 0 || batch.n == 0) {
            descriptors_close_passed(events->sender, &batch);
            return fail(error,
                        "the daemon got %u of %zu perf descriptors; check its LimitNOFILE=", events->fds->len,
                        n_wanted);
        }
        size_t n_taken = 0;
        while (n_taken < batch.n && events->fds->len < n_wanted &&
               is_next_in_plan(events, batch.fds[n_taken]))
            g_array_append_vals(events->fds, &(int){ g_steal_fd(&batch.fds[n_taken++]) }, 1);
        bool took_all = n_taken == batch.n;
        descriptors_close_passed(events->sender, &batch);
        if (!took_all)
            return fail(error, "a descriptor is not the perf event or BPF link that the plan names");
    }
    return true;
}

bool perf_events_open(PerfEvents *events, int plan_fd, size_t plan_size, int socket, Allowance allowance,
                      GError **error) {
    events->fds = g_array_new(false, false, sizeof(int));
    events->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    if (!read_plan(events, plan_fd, plan_size, allowance.n_bytes, error))
        return false;
    const Pb__KernelPlan *plan = events->plan;
    if (count_descriptors(plan) > allowance.n_fds)
        return fail(error, "%zu perf events would pass the daemon's limit --max-perf-events",
                    count_descriptors(plan));
    if (!take_descriptors(events, socket, error))
        return false;

    for (size_t i = 0; i < plan->n_events; i++)
        g_hash_table_insert(events->by_id, &plan->events[i]->id, plan->events[i]);
    events->buffers = g_new0(PerfBuffer, plan->n_buffers);
    events->clock_offset_ns = procfs_clock_offset_ns();
    for (size_t i = 0; i < plan->n_buffers; i++)
        events->buffers[i].clock_offset_ns = events->clock_offset_ns;
    for (size_t i = 0; i < plan->n_buffers; i++)
        if (!perf_buffer_map(&events->buffers[i], g_array_index(events->fds, int, i), plan->buffers[i]->size,
                             error))
            return false;
    return true;
}

bool perf_events_take_sampler(PerfEvents *events, int *socket, GError **error) {
    int domain = 0, type = 0;
    getsockopt(*socket, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){ sizeof(domain) });
    getsockopt(*socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
    if (domain != AF_UNIX || type != SOCK_STREAM)
        return fail(error, "the sampler's descriptor is not a local stream socket");
    events->sampler = g_new0(Descriptors, 1);
    events->sampler->fds[events->sampler->n++] = g_steal_fd(socket);
    return true;
}

typedef struct Closing {
    const GArray *fds;
    int n_left;
} Closing;

/* Closes descriptors from the end of the list, where the probes are. */
static void *close_some(void *context) {
    Closing *closing = context;
    for (int n; (n = g_atomic_int_add(&closing->n_left, -1)) > 0;)
        close(g_array_index(closing->fds, int, n - 1));
    return NULL;
}

/* Closing a link waits for a grace period of RCU, which any number of threads can share. */
static void close_descriptors(const PerfEvents *events) {
    Closing closing = { events->fds, (int)events->fds->len };
    pthread_t helpers[MAX_CLOSERS];
    size_t n = 0,
           n_links = events->plan && events->fds->len > events->plan->n_events ? events->plan->n_links : 0;
    while (n + 1 < MIN(n_links, MAX_CLOSERS) &&
           thread_start(&helpers[n], "perf-close", close_some, &closing, NULL))
        n++;
    close_some(&closing);
    while (n > 0)
        pthread_join(helpers[--n], NULL);
}

void perf_events_close(PerfEvents *events) {
    /* Descriptors of any kind may be waiting in that socket. */
    if (events->sampler)
        descriptors_close_passed(events->sender, events->sampler);
    g_clear_pointer(&events->sampler, g_free);
    for (size_t i = 0; events->buffers && i < events->plan->n_buffers; i++)
        perf_buffer_unmap(&events->buffers[i]);
    if (events->fds)
        close_descriptors(events);
    g_clear_pointer(&events->buffers, g_free);
    g_clear_pointer(&events->fds, g_array_unref);
    g_clear_pointer(&events->by_id, g_hash_table_unref);
    if (events->plan)
        pb__kernel_plan__free_unpacked(g_steal_pointer(&events->plan), NULL);
}

uint64_t perf_events_count_lost(const PerfEvents *events, size_t buffer) {
    uint64_t n_lost = 0;
    for (size_t i = 0; i < events->plan->n_events; i++) {
        struct {
            uint64_t count, n_lost;
        } values;
        if (events->plan->events[i]->buffer == buffer &&
            read(g_array_index(events->fds, int, i), &values, sizeof(values)) == sizeof(values))
            n_lost += values.n_lost;
    }
    return n_lost;
}
