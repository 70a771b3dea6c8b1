/*
 * BPF programs that run at uprobes. A program turns each hit into a sample of that CPU's output event, whose
 * raw data has the probe's point and whatever was read from the target's memory. Such memory must be read at
 * the hit, since it may be gone a moment later.
 *
 * From Linux 6.10 (or 6.6.35), one link holds any number of probes in a file and removes them at once, and it
 * can be bound to a process with all its threads. Before that, a program is attached to one probe's perf
 * event.
 */
#pragma once

#include <sys/types.h>

#include "daemon/lib/config/kernel_spec.h"
#include "daemon/lib/probes/operand.h"

#define MAX_PROBE_READS 24

/* Reads the operand's value, or with `is_text`, the string that the value points to. */
typedef struct ProbeRead {
    Operand operand;
    bool is_text;
} ProbeRead;

typedef struct Probe {
    uint64_t offset,
        semaphore_offset; /* These are offsets in the file. The second is 0 if there is no semaphore. */
    uint32_t point;
    bool is_unfit; /* This is set if the kernel cannot probe that instruction. */
    uint32_t n_reads;
    ProbeRead reads[MAX_PROBE_READS];
} Probe;

typedef struct ProbeBpf ProbeBpf;

/* Returns NULL if the kernel has no BPF, or forbids it. A string is cut to `text_size` bytes with its
 * terminator. */
ProbeBpf *probe_bpf_new(uint32_t text_size);
/* The programs and links that were made live on. */
void probe_bpf_free(ProbeBpf *bpf);
bool probe_bpf_has_links(const ProbeBpf *bpf);
/* Returns the descriptor of the map that probe_bpf_set_output() changes. */
int probe_bpf_outputs(const ProbeBpf *bpf);

/* These set errno on a failure, and the last two return a descriptor or -1. */
bool probe_bpf_set_output(const ProbeBpf *bpf, uint32_t cpu, int event_fd);
/* Makes the program for a link with these probes, or on a kernel without links, for one probe's event. */
int probe_bpf_load(const ProbeBpf *bpf, const Probe *probes, size_t n);
/* Leaves out the probes that are unfit. With a `pid` of 0 every process is probed. */
int probe_bpf_link(int program, const char *path, const Probe *probes, size_t n, pid_t pid);
