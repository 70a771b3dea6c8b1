/* What a session's snapshots have in common: their explanations, grouped by the main cause. */
#pragma once

#include "daemon/lib/report/phrases.h"

typedef struct SnapshotCauses SnapshotCauses;

SnapshotCauses *snapshot_causes_new(TimeUnit time_unit);
void snapshot_causes_free(SnapshotCauses *causes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SnapshotCauses, snapshot_causes_free)

/* Both copy what they need, so the snapshot may be closed afterwards. */
void snapshot_causes_add(SnapshotCauses *causes, const char *source, const Explanation *explanation);
void snapshot_causes_add_failure(SnapshotCauses *causes, const char *source, const char *message);
void snapshot_causes_print(SnapshotCauses *causes, bool as_json);
