/* Which functions the patterns of --probe name. */
#pragma once

#include "daemon/lib/probes/exits.h"

typedef struct Match {
    const Binary *binary;
    const FunctionSymbol *symbol;
    char *name;
    Flow flow;     /* after match_analyse() */
    char *refusal; /* why it cannot be probed */
} Match;

/* A pattern is GLOB or FILE:GLOB. One that matches nothing is an error that offers near names. */
GPtrArray *matches_find(const GPtrArray *patterns, const GPtrArray *binaries, GError **error);
void match_analyse(Match *match);
/* For --list-probes. */
void matches_print(const GPtrArray *matches, bool as_json);
