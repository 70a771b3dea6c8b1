/* Finds the regressions that a mean hides: a few calls that got much slower, and a call that never ended. */
#pragma once

#include "daemon/lib/analysis/diff_row.h"

Tail diff_find_tail(RunFigures before, RunFigures after);
bool diff_has_hung(RunFigures before, RunFigures after);
