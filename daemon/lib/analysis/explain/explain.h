/*
 * Explains why the slow instances of a span are slow, by comparing them with typical instances.
 * docs/explain.md gives the method. Two walks of the capture find where the time went:
 *
 *     first_pass.c     measures every instance; population.c chooses the slow and the typical cohort
 *     second_pass.c    passes on the events that bear on a chosen instance
 *     path_builder.c   follows each instance across threads and tasks, as segments
 *     critical_path.c  charges each nanosecond of an instance to the segment that held the instance up
 *     attribution.c    sums those charges by call path and activity, and ranks the causes
 *     features.c       counts each instance's arguments, marks and threads
 *     correlations.c   finds the features that set the slow instances apart
 *
 * A third walk finds who is to blame for that time. See culprits/culprits.h.
 */
#pragma once

#include "daemon/lib/analysis/explain/explanation.h"

/* The capture must outlive the result. */
Explanation *explain(Capture *capture, const Question *question, GError **error);
