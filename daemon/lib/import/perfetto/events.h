/* Turns a track event into items. */
#pragma once

#include "daemon/lib/import/perfetto/state.h"

/* `packet_ns` is NULL if the packet has no timestamp. */
void perfetto_track_event(PerfettoImport *import, PacketSequence *sequence, WireMessage message,
                          const int64_t *packet_ns);
