/*
 * Uprobes by BPF links (Linux 6.10, or 6.6.35). One link holds any number of probes in a file and removes
 * them at once, and it can be bound to a process with all its threads. Each hit becomes a sample of that
 * CPU's output event, with the probe's point as its raw data.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct Links Links;

/* Returns NULL if the kernel has no such links, or forbids them. */
Links *links_new(void);
/* The links that were made live on. */
void links_free(Links *links);

/* These set errno on a failure. */
bool links_set_output(const Links *links, uint32_t cpu, int event_fd);
/* Returns the link's descriptor, or -1. With a `pid` of 0 every process is probed. */
int links_open(const Links *links, const char *path, const uint64_t *offsets, const uint64_t *points,
               uint32_t n, pid_t pid);
