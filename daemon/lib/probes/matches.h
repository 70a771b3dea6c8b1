/* Which functions the patterns of --probe name. */
#pragma once

#include "daemon/lib/probes/exits.h"

typedef struct Match {
    const Binary *binary;
    const FunctionSymbol *symbol;
    char *name;
    Flow flow;     /* match_analyse() fills this in. */
    char *refusal; /* This says why the function cannot be probed, or is NULL. */
} Match;

/* A pattern is GLOB or FILE:GLOB; those of static probes are passed over. A pattern that matches nothing is
 * an error that offers near names. */
GPtrArray *matches_find(const GPtrArray *patterns, const GPtrArray *binaries, GError **error);
/* Finds the function's exits, or else sets its refusal. */
void match_analyse(Match *match, Decoder *decode);
