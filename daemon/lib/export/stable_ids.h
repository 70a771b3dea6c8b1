/* --stable-ids gives pids and tids that are the same from one run of a program to the next. */
#pragma once

#include "daemon/lib/capture/tables.h"

/*
 * Returns a copy in which processes are numbered from 1, and the other threads after them, in the order of
 * their real ids. That is the order of their creation, while the order of their first events is a race.
 */
Tables *tables_with_stable_ids(const Tables *tables);
