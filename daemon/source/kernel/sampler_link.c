#include "daemon/source/kernel/sampler_link.h"

#include <errno.h>
#include <sys/socket.h>

#include "daemon/lib/base/units.h"
#include "daemon/runtime/closer.h"
#include "daemon/source/kernel/perf_events.h"
#include "ipc/clock.h"

#define MAX_UNPACKED_BYTES (8 * MIB)
#define FRAMES_PER_TURN 8192
#define MAX_WARNING_LENGTH 1024

static void close_batch(SamplerLink *link) {
    if (link->batch.message)
        pb__stack_batch__free_unpacked(link->batch.message, NULL);
    link->batch = (OpenBatch){ 0 };
}

void sampler_link_clear(SamplerLink *link) {
    close_batch(link);
    g_clear_pointer(&link->input, g_byte_array_unref);
}

/* The shutdown tells a sampler that still runs to exit. */
static void give_up(SamplerLink *link, Channel *channel, const char *why) {
    channel_warn(channel, "its sampler %s, so later samples and waits are missing%s", why,
                 kernel_spec_is_empty(&channel->spec->kernel) ? "; start a new session to have them again"
                                                              : " until they are opened again");
    shutdown(link->socket, SHUT_RDWR);
    link->socket = -1;
    sampler_link_clear(link);
}

uint64_t sampler_link_ask(SamplerLink *link) {
    if (link->socket >= 0 && send(link->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1)
        link->n_asked++;
    return link->n_asked;
}

/* Reads until the input has `size` bytes. Returns false if they have not all come. */
static bool fill_input(SamplerLink *link, Channel *channel, size_t size) {
    guint n_held = link->input->len;
    if (n_held >= size)
        return true;
    Descriptors unwanted = { 0 };
    ssize_t n = message_receive(link->socket, g_byte_array_set_size(link->input, size)->data + n_held,
                                size - n_held, &unwanted, MSG_DONTWAIT);
    g_byte_array_set_size(link->input, n_held + MAX(n, 0));
    bool has_descriptors = unwanted.n > 0;
    descriptors_close_passed(link->sender, &unwanted);
    if (n == 0 || (n < 0 && n != -EAGAIN) || has_descriptors)
        give_up(link, channel, "has ended early");
    return link->input && link->input->len == size;
}

void sampler_link_receive(SamplerLink *link, Channel *channel) {
    uint32_t size;
    if (link->socket < 0 || link->batch.message)
        return;
    link->input = link->input ?: g_byte_array_new();
    if (!fill_input(link, channel, sizeof(size)))
        return;
    memcpy(&size, link->input->data, sizeof(size));
    if (size > PB__STACK_BATCH__LIMIT__MAX_SIZE)
        return give_up(link, channel, "has sent a batch that is too large");
    if (!fill_input(link, channel, sizeof(size) + size))
        return;

    UnpackBudget budget = { .limit = MAX_UNPACKED_BYTES };
    link->batch.message = (Pb__StackBatch *)unpack_within(&budget, &pb__stack_batch__descriptor,
                                                          link->input->data + sizeof(size), size);
    link->received_ns = monotonic_ns();
    g_byte_array_set_size(link->input, 0);
    if (!link->batch.message || !stack_batch_is_sound(link->batch.message))
        give_up(link, channel, "has sent a malformed batch");
}

bool sampler_link_take(SamplerLink *link, PerfDecoder *decoder, Channel *channel) {
    const Pb__StackBatch *message = link->batch.message;
    if (!message)
        return false;
    /* The decoder must have met a thread before it can take the thread's samples. */
    if (decoder->read_ns < link->received_ns ||
        !stack_batch_take(decoder, &link->batch, &link->time, FRAMES_PER_TURN))
        return true;
    for (size_t i = 0; i < message->n_warnings; i++)
        channel_warn(channel, "%.*s", MAX_WARNING_LENGTH, message->warnings[i]);
    if (message->has_until_ns)
        link->until_ns = time_clamp(message->until_ns) + link->time.clock_offset_ns;
    link->n_answered += message->is_answer;
    close_batch(link);
    return true;
}
