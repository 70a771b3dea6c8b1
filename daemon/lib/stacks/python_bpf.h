/*
 * Copies a thread's Python frames at the instant of each sample. They are on the heap, where perf does not
 * look, and Python moves on within microseconds. This takes root, or CAP_BPF with CAP_PERFMON, and Linux 5.8.
 */
#pragma once

#include "daemon/lib/symbols/python/interpreter.h"

typedef struct PythonBpf PythonBpf;

/* Returns NULL if the kernel refuses. */
PythonBpf *python_bpf_new(void);
void python_bpf_free(PythonBpf *bpf);
/* Makes the program run at each sample of the event. */
void python_bpf_attach(const PythonBpf *bpf, int event_fd);
/* Adds the descriptors (int) that must stay open. */
void python_bpf_list_fds(const PythonBpf *bpf, GArray *fds);

/* Tells the program how to copy a thread's frames, or with NULL, to leave the thread alone. */
void python_bpf_set_thread(PythonBpf *bpf, pid_t tid, const PythonRecipe *recipe);
/* Takes what the program has written.
 * Call this after looking at the perf buffers, whose samples come later. */
void python_bpf_drain(PythonBpf *bpf);
/* Returns the frames that were copied within `slack_ns` of the time, or NULL.
 * They last until the next call. */
const PythonFrames *python_bpf_take(PythonBpf *bpf, pid_t tid, int64_t ns, int64_t slack_ns);
