/*
 * Reads sampled stacks: the top-level "samples", and P events, which name a frame of "stackFrames". Frames
 * may follow the samples, and a sample may give a tid but no pid, so samples wait until the whole file is
 * read. The format does not say how much time a sample stands for, so that is estimated from their spacing.
 */
#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/stacks.h"
#include "daemon/lib/import/chrome/state.h"
#include "daemon/lib/import/numbers.h"

#define MAX_GAPS 65536 /* The median is taken from this many. */
#define DEFAULT_PERIOD_NS NS_PER_MS

typedef struct ListedFrame {
    uint32_t frame;
    uint32_t stack; /* 0 until a sample needs it */
    char parent[];
} ListedFrame;

/* This is a record's data in Chrome.samples. Its key is a hash of the pid and tid, and the time. */
typedef struct ChromeSample {
    double weight;
    ChromeThread *thread; /* NULL if the sample has no pid */
    char texts[];         /* the frame's id and the tid, each terminated */
} ChromeSample;

void chrome_stack_frame(EventHandler *handler, const char *id, const RawEvent *event) {
    Chrome *chrome = (Chrome *)handler;
    StackFrame frame = PB__STACK_FRAME__INIT;
    frame.function = chrome_site(chrome, PB__SITE__KIND__FRAME, field_text(event, FIELD_NAME),
                                 field_text(event, FIELD_CATEGORY));
    ListedFrame *listed = g_malloc0(sizeof(*listed) + event->fields[FIELD_PARENT].size + 1);
    listed->frame = tables_intern_frame(chrome->tables, &frame);
    memcpy(listed->parent, field_text(event, FIELD_PARENT), event->fields[FIELD_PARENT].size);
    if (g_hash_table_size(chrome->stack_frames) < limits.import_names) {
        g_hash_table_insert(chrome->stack_frames, g_strdup(id), listed);
    } else {
        import_count(chrome->writer, "stack frames beyond --max-import-names, skipped", event->offset);
        g_free(listed);
    }
}

static double weight_of(const RawEvent *event) {
    Value value;
    double weight = parse_number(field_text(event, FIELD_WEIGHT), &value) && value_is_amount(&value)
                        ? amount_as_real(&value)
                        : 1;
    return weight >= 0 && weight < 0x1p63 ? weight : 1;
}

void chrome_sample(EventHandler *handler, const RawEvent *event) {
    Chrome *chrome = (Chrome *)handler;
    const char *pid = field_text(event, FIELD_PID), *frame = field_text(event, FIELD_SF);
    const char *tid = field_is_set(event, FIELD_TID) ? field_text(event, FIELD_TID) : pid;
    int64_t ns;
    if (!parse_microseconds(field_text(event, FIELD_TS), &ns))
        return import_count(chrome->writer, NO_TIME, event->offset);

    chrome->n_events++;
    ChromeThread *thread = field_is_set(event, FIELD_PID) ? chrome_thread(chrome, pid, tid) : NULL;
    RecordKey key = { (uint64_t)g_str_hash(pid) << 32 | g_str_hash(tid), ns };
    ChromeSample *sample =
        sorter_add(chrome->samples, key, sizeof(*sample) + strlen(frame) + strlen(tid) + 2);
    *sample = (ChromeSample){ weight_of(event), thread };
    stpcpy(stpcpy(sample->texts, frame) + 1, tid);
}

static int compare_gaps(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* A sample of the mean weight stands for the median time between two samples of a thread. */
static double estimate_ns_per_weight(Chrome *chrome) {
    g_autoptr(GArray) gaps = g_array_new(false, false, sizeof(int64_t));
    double total_weight = 0, n_samples = 0;
    RecordKey last = { .major = INT64_MAX };
    for (const Record *record; (record = sorter_next(chrome->samples)); last = record->key, n_samples++) {
        total_weight += ((const ChromeSample *)record->data)->weight;
        if (record->key.group == last.group && record->key.major > last.major && gaps->len < MAX_GAPS)
            g_array_append_vals(gaps, &(int64_t){ record->key.major - last.major }, 1);
    }
    sorter_rewind(chrome->samples);
    if (total_weight == 0)
        return 0;

    g_array_sort(gaps, compare_gaps);
    int64_t period_ns = gaps->len > 0 ? g_array_index(gaps, int64_t, (gaps->len - 1) / 2) : DEFAULT_PERIOD_NS;
    import_warn(chrome->writer, "its samples give no length of time, so each counts for %s on average, %s",
                format_duration(period_ns).text, gaps->len > 0 ? "their median spacing" : "which is a guess");
    return (double)period_ns * n_samples / total_weight;
}

/* A parent that is not listed, or a cycle of parents, leaves a cut stack. */
static uint32_t stack_of(Chrome *chrome, const char *id) {
    ListedFrame *leaf = g_hash_table_lookup(chrome->stack_frames, id);
    if (!leaf || leaf->stack)
        return leaf ? leaf->stack : 0;

    Backtrace frames;
    uint32_t first = STACK_MAX_DEPTH;
    for (const ListedFrame *listed = leaf; listed && first > 0;) {
        frames.ids[--first] = listed->frame;
        frames.is_cut = *listed->parent;
        listed = frames.is_cut ? g_hash_table_lookup(chrome->stack_frames, listed->parent) : NULL;
    }
    frames.depth = STACK_MAX_DEPTH - first;
    memmove(frames.ids, frames.ids + first, frames.depth * sizeof(*frames.ids));
    return leaf->stack = stack_intern(chrome->tables, &frames);
}

static ChromeThread *thread_of(Chrome *chrome, const ChromeSample *sample) {
    const char *tid = strchr(sample->texts, '\0') + 1;
    return sample->thread ?: g_hash_table_lookup(chrome->threads_by_tid, tid) ?: chrome_thread(chrome, "0", *tid ? tid : "0");
}

bool chrome_samples_finish(Chrome *chrome, GError **error) {
    double ns_per_weight = estimate_ns_per_weight(chrome);
    for (const Record *record; !import_is_full(chrome->writer) && (record = sorter_next(chrome->samples));) {
        const ChromeSample *sample = (const ChromeSample *)record->data;
        uint32_t stack = stack_of(chrome, sample->texts);
        if (!stack) {
            import_count(chrome->writer, "samples whose \"sf\" is not among the \"stackFrames\", skipped",
                         NO_OFFSET);
            continue;
        }
        uint64_t weight_ns = (uint64_t)MIN(sample->weight * ns_per_weight + 0.5, (double)TIME_LIMIT_NS);
        Event event = { EVENT_SAMPLE, .ns = record->key.major, .id = weight_ns,
                        .value = { VALUE_UINT, .natural = stack } };
        Item item = item_of_event(&event, chrome->args);
        chrome_add(chrome, thread_of(chrome, sample), &item, RANK_FIRST);
    }
    return sorter_check(chrome->samples, error);
}
