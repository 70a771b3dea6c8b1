/* For the system tests: prints a capture's waits with their wake-ups, and its samples, as lines of JSON. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/lib/capture/stacks.h"
#include "daemon/lib/spans/query.h"
#include "daemon/lib/sql/fields.h"

#define REASON_NAME(reason, name) [WAIT_##reason] = (name),
static const char *const reasons[] = { FOR_EACH_WAIT_REASON(REASON_NAME) };
static const Tables *tables;
static GHashTable *wakes; /* This has the text for each thread's last wake-up. */

static char *stack_text(uint32_t stack) {
    Backtrace sites;
    stack_sites(tables, stack, &sites);
    GString *text = g_string_new("");
    for (uint32_t i = 0; i < sites.depth; i++)
        g_string_append_printf(text, "%s%s", i ? ";" : "", tables_site(tables, sites.ids[i])->name);
    return g_string_free(text, false);
}

static void print_thread(const Moment *at, const char *reason, uint32_t stack, int64_t length_ns) {
    const Thread *thread = tables_thread(tables, at->thread);
    const Process *process = tables_process(tables, thread->process);
    g_autofree char *frames = stack_text(stack);
    printf("{\"reason\": \"%s\", \"ns\": %" PRId64 ", \"length_ns\": %" PRId64 ", \"tid\": %" PRId64
           ", \"thread\": \"%s\", \"pid\": %" PRId64 ", \"is_peer\": %d, \"span\": \"%s\", \"stack\": \"%s\"",
           reason, at->ns, length_ns, thread->tid, thread->name, process->pid, process->is_peer,
           at->span ? tables_site(tables, at->span->site)->name : "", frames);
}

static void note_wake(G_GNUC_UNUSED SpanSink *sink, const Moment *at, const ThreadWake *wake) {
    g_autofree char *frames = stack_text(wake->waker_stack);
    g_hash_table_insert(
        wakes, GUINT_TO_POINTER(at->thread),
        g_strdup_printf(", \"waker\": \"%.*s\", \"waker_tid\": %" PRId64 ", \"waker_stack\": \"%s\"",
                        (int)wake->waker_name.size, wake->waker_name.bytes, wake->waker_tid, frames));
}

static void print_wait(G_GNUC_UNUSED SpanSink *sink, const Moment *at, const ThreadWait *wait) {
    print_thread(at, reasons[wait->reason], wait->stack, wait->end_ns - at->ns);
    printf(", \"call\": \"%s\", \"holder\": %" PRId64,
           wait->system_call ? tables_site(tables, wait->system_call)->name : "", wait->holder_tid);
    if (wait->object.type == VALUE_STRING)
        printf(", \"object\": \"%.*s\"", (int)wait->object.size, wait->object.bytes);
    else
        printf(", \"object\": %" PRIu64, wait->object.natural);
    printf("%s}\n", (char *)g_hash_table_lookup(wakes, GUINT_TO_POINTER(at->thread)) ?: "");
    g_hash_table_remove(wakes, GUINT_TO_POINTER(at->thread));
}

static void print_sample(G_GNUC_UNUSED SpanSink *sink, const Moment *at, const StackSample *sample) {
    print_thread(at, "sample", sample->stack, sample->weight_ns);
    puts("}");
}

int main(int argc, char **argv) {
    int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;
    g_autoptr(Capture) capture = fd >= 0 ? capture_open(fd, lseek(fd, 0, SEEK_END), argv[1], NULL) : NULL;
    if (!capture)
        return 1;
    tables = capture_tables(capture);
    wakes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return !query_walk(&(Query){ 0 }, capture,
                       &(SpanSink){ .sample = print_sample, .wait = print_wait, .wake = note_wake }, NULL);
}
