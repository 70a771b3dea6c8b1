#include "daemon/runtime/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "daemon/lib/base/printable.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/mask/shapes.h"
#include "ipc/clock.h"

#define MAX_QUEUED_ENTRIES 1024
#define PEER_INTERVAL_NS (10 * NS_PER_S)
#define N_PEER_SLOTS 64

typedef struct PeerSlot {
    int64_t quiet_until_ns;
    uint64_t n_suppressed;
} PeerSlot;

/* The log has a thread of its own instead of a Worker, because the loop that workers rely on logs too. */
static pthread_t writer;
static bool has_writer;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_entry = PTHREAD_COND_INITIALIZER;
static GQueue entries; /* NULL as an entry ends the writer */
static int priority_limit = LOG_INFO;
static _Atomic unsigned n_queued;
static PeerSlot peer_slots[N_PEER_SLOTS];

static bool logs_to_journal;

/* The variable is inherited, so it counts only while standard error is still the stream that it names. */
static bool stderr_is_journal(void) {
    struct stat status;
    if (fstat(STDERR_FILENO, &status) < 0)
        return false;
    g_autofree char *own =
        g_strdup_printf("%" PRIu64 ":%" PRIu64, (uint64_t)status.st_dev, (uint64_t)status.st_ino);
    return g_strcmp0(g_getenv("JOURNAL_STREAM"), own) == 0;
}

static void write_entry(void *context) {
    g_autoptr(GPtrArray) fields = context;
    if (logs_to_journal) {
        g_autofree struct iovec *parts = g_new(struct iovec, fields->len);
        for (guint i = 0; i < fields->len; i++)
            parts[i] = (struct iovec){ fields->pdata[i], strlen(fields->pdata[i]) };
        sd_journal_sendv(parts, (int)fields->len);
    } else {
        fprintf(stderr, "traced: %s\n", strchr(fields->pdata[0], '=') + 1);
    }
    n_queued--;
}

static void push_entry(GPtrArray *fields) {
    pthread_mutex_lock(&lock);
    g_queue_push_tail(&entries, fields);
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&has_entry);
}

static GPtrArray *pop_entry(void) {
    pthread_mutex_lock(&lock);
    while (entries.length == 0)
        pthread_cond_wait(&has_entry, &lock);
    GPtrArray *fields = g_queue_pop_head(&entries);
    pthread_mutex_unlock(&lock);
    return fields;
}

static void *write_entries(G_GNUC_UNUSED void *context) {
    for (GPtrArray *fields; (fields = pop_entry());)
        write_entry(fields);
    return NULL;
}

void log_open(int max_priority) {
    priority_limit = max_priority;
    logs_to_journal = stderr_is_journal();
    has_writer = pthread_create(&writer, NULL, write_entries, NULL) == 0;
    if (has_writer)
        pthread_setname_np(writer, "log");
}

void log_close(void) {
    if (!has_writer)
        return;
    push_entry(NULL);
    pthread_join(writer, NULL);
    has_writer = false;
}

/* Span names, reasons and command lines reach the journal, which more people can read than a capture. */
static char *masked_field(const char *key, const char *value) {
    g_autoptr(GString) masked = mask_shapes(value, strlen(value), TEXT_NAME);
    return g_strconcat(key, masked ? masked->str : value, NULL);
}

void log_report(int priority, const char *const *extra, const char *message) {
    if (n_queued >= MAX_QUEUED_ENTRIES)
        return;
    GPtrArray *fields = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(fields, masked_field("MESSAGE=", message));
    g_ptr_array_add(fields, g_strdup_printf("PRIORITY=%d", priority));
    g_ptr_array_add(fields, g_strdup("SYSLOG_IDENTIFIER=traced-collector"));
    for (; extra && *extra; extra++)
        g_ptr_array_add(fields, masked_field("", *extra));

    n_queued++;
    if (has_writer)
        push_entry(fields);
    else
        write_entry(fields);
}

void log_entry(int priority, const char *const *extra, const char *format, ...) {
    if (priority > priority_limit)
        return;
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);

    g_autofree char *message = text_printable(text);
    log_report(priority, extra, message);
}

void log_peer(uid_t uid, pid_t pid, const char *format, ...) {
    PeerSlot *slot = &peer_slots[uid % N_PEER_SLOTS];
    int64_t now_ns = monotonic_ns();
    if (now_ns < slot->quiet_until_ns) {
        slot->n_suppressed++;
        return;
    }

    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *rest =
        g_strdup_printf(" (and %s more, not shown)", format_count(slot->n_suppressed).text);
    g_autofree char *pid_field = g_strdup_printf("TRACED_PID=%d", pid);
    g_autofree char *uid_field = g_strdup_printf("TRACED_UID=%u", uid);
    log_entry(LOG_WARNING, (const char *[]){ pid_field, uid_field, NULL }, "process %d of user %u: %s%s", pid,
              uid, text, slot->n_suppressed ? rest : "");
    *slot = (PeerSlot){ .quiet_until_ns = now_ns + PEER_INTERVAL_NS };
}
