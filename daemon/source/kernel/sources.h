/*
 * What the files of this folder share. An image is a process from one fork or exec to the next, and a task is
 * one of its threads. Each gets its row at its first event, and is remembered for a while after its end,
 * because the hello or the ring of a short-lived one may turn up later.
 */
#pragma once

#include "daemon/lib/capture/chunk_writer.h"
#include "daemon/session/session.h"
#include "daemon/source/kernel/perf_events.h"

typedef struct Image {
    Process row; /* its text is the plan's, but for the name; its id is 0 until it is needed */
    char name[THREAD_NAME_SIZE];
    bool has_member; /* which then keeps the row up to date */
    GArray *mappings;
    GQueue tasks;
    unsigned n_live_tasks;
    GList link;
} Image;

typedef struct Task {
    Kernel *kernel;
    Image *image;
    uint32_t tid, inner_tid, row;
    char name[THREAD_NAME_SIZE];
    bool has_tap;    /* which then keeps the row up to date */
    int64_t end_ns;  /* 0 while it lives */
    uint32_t origin; /* of the events whose samples count for it */
    ThreadState state;
    GArray *calls; /* the probed functions that it is in */
    ChunkWriter *writers[N_STREAMS];
    GList link;
} Task;

struct Kernel {
    Daemon *daemon;
    Session *session;
    Feed feed;
    Timer timer;
    int64_t drained_ns, tidy_at_ns;
    bool is_recording, is_draining;

    GQueue images;
    GHashTable *live_images, *live_tasks; /* by pid and tid */
    GHashTable *tasks_by_row;
    GQueue departed; /* tasks, in the order of their ends */

    struct FunctionSites *function_sites;
    GHashTable *code_files;
    size_t n_bytes; /* roughly what the tasks, mappings and calls take */
    Charge events_charge, plan_charge, tasks_charge;
};

/* kernel.c */
Kernel *kernel_new(Daemon *daemon, uid_t uid);
/* Once its feed is open. */
void kernel_start(Kernel *kernel, Session *session);
/* Closes its descriptors on a thread of their own, since each probe takes milliseconds, and then frees it. */
void kernel_discard(Kernel *kernel);

/* tasks.c */
void tasks_init(Kernel *kernel);
void tasks_clear(Kernel *kernel);
/* The task that a record is about, or NULL if its process is not followed. */
Task *tasks_find(Kernel *kernel, uint32_t pid, uint32_t tid);
/* For a process whose fork went unseen. */
Task *tasks_adopt(Kernel *kernel, const PerfRecord *record);
void tasks_take_fork(Kernel *kernel, const PerfRecord *record);
void tasks_take_name(Kernel *kernel, const PerfRecord *record);
void tasks_take_exit(Kernel *kernel, const PerfRecord *record);
void tasks_forget_departed(Kernel *kernel, int64_t before_ns);
void tasks_visit(Kernel *kernel, void (*visit)(Task *task));

/* rows.c */
void image_note_row(Kernel *kernel, Image *image);
void task_note_row(Task *task);
/* No event is stored with a time before that of the one before. */
void task_emit(Task *task, Stream stream, Event event);
void task_set_state(Task *task, ThreadState state, int64_t ns);
void task_flush(Task *task);
void task_leave_row(Task *task);
void rows_share_with_members(Kernel *kernel);

/* records.c */
void records_take(Kernel *kernel, size_t buffer);
/* Counts the losses that no later record has reported. */
void records_settle_losses(Kernel *kernel);

/* probes.c */
void probes_forget_sites(Kernel *kernel);
void probes_take_hit(Task *task, const Pb__ProbePoint *point, const PerfRecord *record);
/* The calls that are open will not be seen to end. */
void probes_abandon(Task *task, int64_t ns);

/* samples.c */
void samples_init(Kernel *kernel);
void samples_forget_sites(Kernel *kernel);
void image_add_mapping(Kernel *kernel, Image *image, const Pb__CodeMapping *mapping);
void image_replace_mapping(Kernel *kernel, Image *image, const Pb__CodeMapping *mapping);
void image_copy_mappings(Kernel *kernel, Image *image, const Image *parent);
void image_clear_mappings(Kernel *kernel, Image *image);
void samples_take(Task *task, const PerfRecord *record);
