/* Tells a change of the compared measure from chance. */
#pragma once

#include "daemon/lib/analysis/diff_row.h"

/* Sets the row's compared times, its changes and its verdict. */
void diff_judge_change(DiffRow *row, RunFigures before, RunFigures after, Basis basis);
