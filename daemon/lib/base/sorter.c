#include "daemon/lib/base/sorter.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/lib/base/io.h"

#define READ_SIZE (16 * 1024)

typedef struct Slot {
    RecordKey key;
    size_t offset;
} Slot;

typedef struct Run {
    uint64_t start, offset, end; /* The part from `offset` on is still in the file. */
    GByteArray *buffer;
    size_t position; /* The current record starts here in the buffer. */
} Run;

struct Sorter {
    size_t memory;
    GString *records; /* These records are not yet in a run. */
    GArray *slots;
    FILE *file;
    uint64_t file_size;
    GArray *runs;
    size_t n_live; /* While reading, this many runs have records left. They come first, as a heap. */
    bool reading;
    size_t n_read;
    GError *error;
};

static size_t record_size(size_t data_size) {
    return sizeof(Record) + ((data_size + 7) & ~(size_t)7);
}

static inline int compare_keys(const RecordKey *a, const RecordKey *b) {
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    if (a->major != b->major)
        return a->major < b->major ? -1 : 1;
    return (a->minor > b->minor) - (a->minor < b->minor);
}

/*
 * This merge sort is stable, and moves only the slots that are out of order. Traces are nearly sorted, so it
 * mostly takes linear time. `spare` has room for half of the slots.
 */
static void merge_sort(Slot *slots, size_t n_slots, Slot *spare) {
    Slot *right = slots + n_slots / 2, *end = slots + n_slots, *to = right;
    if (n_slots >= 4)
        merge_sort(slots, n_slots / 2, spare);
    if (n_slots >= 3)
        merge_sort(right, end - right, spare);

    while (to > slots && compare_keys(&to[-1].key, &right->key) > 0)
        to--;
    if (to == right)
        return;
    const Slot *left = spare, *left_end = mempcpy(spare, to, (right - to) * sizeof(Slot));
    while (left < left_end)
        *to++ = right < end && compare_keys(&right->key, &left->key) < 0 ? *right++ : *left++;
}

/* Threads take turns in a file, each in its own order. Gathering each small group first exposes that order.
 */
static void gather_groups(Slot *slots, size_t n_slots, Slot *spare) {
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t i = 0; i < n_slots; i++) {
        lowest = MIN(lowest, slots[i].key.group);
        highest = MAX(highest, slots[i].key.group);
    }
    if (highest == lowest || highest - lowest >= n_slots)
        return;

    g_autofree size_t *starts = g_new0(size_t, highest - lowest + 2);
    for (size_t i = 0; i < n_slots; i++)
        starts[slots[i].key.group - lowest + 1]++;
    for (uint64_t group = 0; group < highest - lowest; group++)
        starts[group + 1] += starts[group];
    for (size_t i = 0; i < n_slots; i++)
        spare[starts[slots[i].key.group - lowest]++] = slots[i];
    memcpy(slots, spare, n_slots * sizeof(Slot));
}

static void sort_slots(Sorter *sorter) {
    size_t n_slots = sorter->slots->len;
    if (n_slots == 0)
        return;
    /* The array's second half is the spare room, which saves allocating it for each run. */
    Slot *slots = (Slot *)g_array_set_size(sorter->slots, 2 * n_slots)->data;
    gather_groups(slots, n_slots, slots + n_slots);
    merge_sort(slots, n_slots, slots + n_slots);
    g_array_set_size(sorter->slots, n_slots);
}

static void run_clear(void *run) {
    g_byte_array_unref(((Run *)run)->buffer);
}

Sorter *sorter_new(size_t memory) {
    Sorter *sorter = g_new0(Sorter, 1);
    sorter->memory = memory;
    sorter->records = g_string_new(NULL);
    sorter->slots = g_array_new(false, false, sizeof(Slot));
    sorter->runs = g_array_new(false, false, sizeof(Run));
    g_array_set_clear_func(sorter->runs, run_clear);
    return sorter;
}

void sorter_free(Sorter *sorter) {
    if (!sorter)
        return;
    if (sorter->file)
        fclose(sorter->file);
    g_string_free(sorter->records, true);
    g_array_unref(sorter->slots);
    g_array_unref(sorter->runs);
    g_clear_error(&sorter->error);
    g_free(sorter);
}

static bool file_failed(Sorter *sorter, int number) {
    return fail_errno(sorter->error ? NULL : &sorter->error, number,
                      "cannot sort through a temporary file (TMPDIR sets the folder)");
}

static const Record *held_record(const Sorter *sorter, size_t index) {
    return (const Record *)(sorter->records->str + g_array_index(sorter->slots, Slot, index).offset);
}

static bool open_file(Sorter *sorter) {
    int fd = open_temporary_file(&sorter->error);
    if (fd < 0)
        return false;
    sorter->file = fdopen(fd, "w");
    return sorter->file || file_failed(sorter, errno);
}

static void write_run(Sorter *sorter) {
    if (!sorter->error && (sorter->file || open_file(sorter))) {
        Run run = { .start = sorter->file_size, .buffer = g_byte_array_new() };
        sort_slots(sorter);
        for (guint i = 0; i < sorter->slots->len; i++) {
            const Record *record = held_record(sorter, i);
            fwrite_unlocked(record, 1, record_size(record->size), sorter->file);
        }
        if (fflush(sorter->file) != 0 || ferror(sorter->file))
            file_failed(sorter, errno);
        run.end = sorter->file_size += sorter->records->len;
        g_array_append_val(sorter->runs, run);
    }
    g_string_truncate(sorter->records, 0);
    g_array_set_size(sorter->slots, 0);
}

void *sorter_add(Sorter *sorter, RecordKey key, size_t size) {
    if (sorter->records->len + sorter->slots->len * sizeof(Slot) >= sorter->memory)
        write_run(sorter);

    Slot slot = { key, sorter->records->len };
    g_array_append_val(sorter->slots, slot);
    g_string_set_size(sorter->records, slot.offset + record_size(size));
    Record *record = (Record *)(sorter->records->str + slot.offset);
    *record = (Record){ key, size };
    return record->data;
}

static const Record *run_record(const Run *run) {
    return (const Record *)(run->buffer->data + run->position);
}

static bool run_need(Sorter *sorter, Run *run, size_t size) {
    size_t held = run->buffer->len - run->position;
    if (held >= size)
        return true;
    size_t more = MIN(MAX(size, READ_SIZE) - held, run->end - run->offset);
    if (held + more < size)
        return false;

    g_byte_array_remove_range(run->buffer, 0, run->position);
    g_byte_array_set_size(run->buffer, held + more);
    run->position = 0;
    ssize_t got = pread(fileno(sorter->file), run->buffer->data + held, more, (off_t)run->offset);
    run->offset += more;
    return got == (ssize_t)more || file_failed(sorter, got < 0 ? errno : EIO);
}

static bool run_load(Sorter *sorter, Run *run) {
    return run_need(sorter, run, sizeof(Record)) && run_need(sorter, run, record_size(run_record(run)->size));
}

/* Of equal keys the earlier run's comes first, which keeps the sort stable. */
static bool run_precedes(const Run *a, const Run *b) {
    int order = compare_keys(&run_record(a)->key, &run_record(b)->key);
    return order ? order < 0 : a->end < b->end;
}

static void sift_down(Sorter *sorter, size_t index) {
    Run *runs = (Run *)sorter->runs->data;
    for (size_t child; (child = 2 * index + 1) < sorter->n_live; index = child) {
        child += child + 1 < sorter->n_live && run_precedes(&runs[child + 1], &runs[child]);
        if (!run_precedes(&runs[child], &runs[index]))
            break;
        Run parent = runs[index];
        runs[index] = runs[child];
        runs[child] = parent;
    }
}

static void start_merging(Sorter *sorter) {
    if (sorter->slots->len > 0)
        write_run(sorter);
    g_string_free(sorter->records, true);
    sorter->records = g_string_new(NULL);
    g_free(g_array_steal(sorter->slots, NULL));

    sorter->n_live = sorter->runs->len;
    for (guint i = 0; i < sorter->runs->len && !sorter->error; i++) {
        Run *run = &g_array_index(sorter->runs, Run, i);
        *run = (Run){ run->start, run->start, run->end, g_byte_array_set_size(run->buffer, 0) };
        run_load(sorter, run);
    }
    for (guint i = sorter->runs->len / 2; i-- > 0 && !sorter->error;)
        sift_down(sorter, i);
}

static void advance_merge(Sorter *sorter) {
    Run *top = &g_array_index(sorter->runs, Run, 0);
    top->position += record_size(run_record(top)->size);
    if (!run_load(sorter, top)) {
        Run ended = *top;
        *top = top[--sorter->n_live];
        top[sorter->n_live] = ended;
    }
    sift_down(sorter, 0);
}

const Record *sorter_next(Sorter *sorter) {
    if (!sorter->reading && sorter->file)
        start_merging(sorter);
    else if (!sorter->reading)
        sort_slots(sorter);
    else if (sorter->n_live > 0 && !sorter->error)
        advance_merge(sorter);
    sorter->reading = true;

    if (sorter->error)
        return NULL;
    if (sorter->n_live > 0)
        return run_record(&g_array_index(sorter->runs, Run, 0));
    return sorter->n_read < sorter->slots->len ? held_record(sorter, sorter->n_read++) : NULL;
}

void sorter_rewind(Sorter *sorter) {
    sorter->reading = false;
    sorter->n_read = 0;
}

bool sorter_check(const Sorter *sorter, GError **error) {
    if (sorter->error)
        g_propagate_error(error, g_error_copy(sorter->error));
    return !sorter->error;
}
