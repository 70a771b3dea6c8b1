/* Reads debug annotations as arguments. */
#pragma once

#include "daemon/lib/import/perfetto/state.h"

/* Adds to the import's `args`. A dictionary gives keys such as "outer.inner", and an array a repeated key. */
void perfetto_pack_annotation(PerfettoImport *import, const PacketSequence *sequence, WireMessage annotation);
