/* Writes samples as Perfetto's own PerfSample packets, from which its UI makes a flame graph of any
 * selection. */
#pragma once

#include "daemon/lib/export/exporter.h"
#include "proto/perfetto.pb-c.h"

typedef struct PerfettoStacks PerfettoStacks;
typedef void PacketWriter(void *context, Pf__Packet *packet);

PerfettoStacks *perfetto_stacks_new(const Tables *tables, PacketWriter *write, void *context);
void perfetto_stacks_free(PerfettoStacks *stacks);
/* Writes whatever the sample's stack needs that has not been written yet, and returns the stack's interned
 * id. */
uint64_t perfetto_stacks_intern(PerfettoStacks *stacks, const StackSample *sample);
