/* Gives the callers of library calls their function, file and line, from the files on this machine. */
#pragma once

#include "daemon/lib/capture/tables.h"

typedef struct Callers Callers;

Callers *callers_new(void);
void callers_free(Callers *callers);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Callers, callers_free)

/* Rewrites the sites that are new since the last call.
 * A site whose file has changed or gone stays as it is. */
void callers_look_up(Callers *callers, Tables *tables);
