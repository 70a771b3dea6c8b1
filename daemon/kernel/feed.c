#include "daemon/kernel/feed.h"

#include <errno.h>
#include <sys/socket.h>

#include "daemon/capture/io.h"
#include "daemon/closer.h"

static bool function_is_sound(const Pb__KernelPlan *plan, const Pb__ProbedFunction *function) {
    for (size_t i = 0; i < function->n_jumps_to; i++)
        if (function->jumps_to[i] >= plan->n_functions)
            return false;
    return function->site->kind == PB__SITE__KIND__PROBE && function->n_arguments <= PERF_MAX_ARGUMENTS;
}

static bool plan_is_sound(const Pb__KernelPlan *plan) {
    bool sound = plan->n_buffers <= plan->n_events;
    for (size_t i = 0; i < plan->n_events; i++)
        sound &= plan->events[i]->buffer < plan->n_buffers &&
                 (!plan->events[i]->has_point || plan->events[i]->point < plan->n_points);
    for (size_t i = 0; i < plan->n_points; i++)
        sound &= !plan->points[i]->has_enters || plan->points[i]->enters < plan->n_functions;
    for (size_t i = 0; i < plan->n_functions; i++)
        sound &= function_is_sound(plan, plan->functions[i]);
    for (size_t i = 0; i < plan->n_files; i++)
        sound &= plan->files[i]->n_offsets == plan->files[i]->n_names &&
                 plan->files[i]->n_sizes == plan->files[i]->n_names;
    return sound;
}

static bool read_plan(Feed *feed, int fd, size_t size, GError **error) {
    g_autofree uint8_t *packed = g_malloc(size);
    if (read_fully_at(fd, packed, size, 0))
        feed->plan = pb__kernel_plan__unpack(NULL, size, packed);
    return (feed->plan && plan_is_sound(feed->plan)) || fail(error, "the plan of kernel events is malformed");
}

/* Any other file could be cut short under its mapping, or stall a read. No path looks like this one. */
static bool is_perf_event(int fd) {
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *target = g_file_read_link(link, NULL);
    return g_strcmp0(target, "anon_inode:[perf_event]") == 0;
}

static bool take_descriptors(Feed *feed, int socket, GError **error) {
    while (feed->fds->len < feed->plan->n_events) {
        guint n_before = feed->fds->len;
        char byte;
        Descriptors batch = { 0 };
        ssize_t size = message_receive(socket, &byte, 1, &batch, MSG_DONTWAIT);
        for (size_t i = 0; i < batch.n && feed->fds->len < feed->plan->n_events; i++)
            if (is_perf_event(batch.fds[i]))
                g_array_append_vals(feed->fds, &(int){ g_steal_fd(&batch.fds[i]) }, 1);
        descriptors_close_later(&batch);
        if (size <= 0 || feed->fds->len == n_before)
            return fail(error,
                        "the daemon got %u of %zu perf descriptors; check its LimitNOFILE=", feed->fds->len,
                        feed->plan->n_events);
    }
    return true;
}

bool feed_open(Feed *feed, int plan_fd, size_t plan_size, int socket, uint64_t max_fds, GError **error) {
    feed->fds = g_array_new(false, false, sizeof(int));
    feed->events = g_hash_table_new(g_int64_hash, g_int64_equal);
    if (!read_plan(feed, plan_fd, plan_size, error))
        return false;
    const Pb__KernelPlan *plan = feed->plan;
    if (plan->n_events > max_fds)
        return fail(error, "%zu perf events would pass the daemon's limit --max-perf-events", plan->n_events);
    if (!take_descriptors(feed, socket, error))
        return false;

    for (size_t i = 0; i < plan->n_events; i++)
        g_hash_table_insert(feed->events, &plan->events[i]->id, plan->events[i]);
    feed->buffers = g_new0(PerfBuffer, plan->n_buffers);
    for (size_t i = 0; i < plan->n_buffers; i++)
        if (!perf_buffer_map(&feed->buffers[i], g_array_index(feed->fds, int, i), plan->buffers[i]->size,
                             error))
            return false;
    return true;
}

void feed_close(Feed *feed) {
    for (size_t i = 0; feed->buffers && i < feed->plan->n_buffers; i++)
        perf_buffer_unmap(&feed->buffers[i]);
    for (guint i = 0; feed->fds && i < feed->fds->len; i++)
        close(g_array_index(feed->fds, int, i));
    g_clear_pointer(&feed->buffers, g_free);
    g_clear_pointer(&feed->fds, g_array_unref);
    g_clear_pointer(&feed->events, g_hash_table_unref);
    if (feed->plan)
        pb__kernel_plan__free_unpacked(g_steal_pointer(&feed->plan), NULL);
}

uint64_t feed_count_lost(const Feed *feed, size_t buffer) {
    uint64_t n_lost = 0;
    for (size_t i = 0; i < feed->plan->n_events; i++) {
        struct {
            uint64_t count, n_lost;
        } values;
        if (feed->plan->events[i]->buffer == buffer &&
            read(g_array_index(feed->fds, int, i), &values, sizeof(values)) == sizeof(values))
            n_lost += values.n_lost;
    }
    return n_lost;
}
