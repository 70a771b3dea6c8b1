/*
 * Static probes (USDT), which a program's authors placed with <sys/sdt.h>. Each place is a nop, described by
 * a note in the file. One name may have many places, each with its arguments in other registers.
 */
#pragma once

#include "daemon/lib/probes/operand.h"
#include "daemon/lib/symbols/binary.h"
#include "proto/kernel.pb-c.h"

#define STATIC_PREFIX "usdt:"

typedef struct StaticProbe {
    const Binary *binary;
    const char *provider, *name; /* These belong to the binary. */
    GStrv arguments;
    uint64_t address;
    uint64_t semaphore_offset; /* The program skips the probe unless the counter here in the file is raised.
                                  Or 0. */
    /* static_probes_find() sets these. */
    Pb__ProbePoint__Role role;
    char *span_name; /* This is the name without its "__start" or "__done", or for a mark, all of it. */
} StaticProbe;

/* Returns every StaticProbe of the notes, which are the bytes of the section .note.stapsdt. */
GPtrArray *static_probes_parse(const Binary *binary, const uint8_t *notes, size_t size);
/*
 * Returns the StaticProbes that the patterns with STATIC_PREFIX match, and passes over the other patterns. A
 * pattern that matches nothing is an error that offers near names.
 */
GPtrArray *static_probes_find(const GPtrArray *patterns, const GPtrArray *binaries, GError **error);
bool static_probe_read_argument(const StaticProbe *probe, unsigned index, Operand *ret);
/* Tells whether two probes make the same span or mark. */
bool static_probes_share_name(const StaticProbe *a, const StaticProbe *b);
/* Returns the position of the first of `probes` that shares the name of `probe`, which is one of them. */
guint static_probes_first_with_name(const GPtrArray *probes, const StaticProbe *probe);
