#include "daemon/lib/export/timeline/records.h"

#include "daemon/lib/export/record_args.h"

void timeline_start_run(Timeline *timeline, size_t size) {
    output_start_run(timeline->output, sizeof(TimelinePosition) + size);
    *(TimelinePosition *)output_add_record(timeline->output, sizeof(TimelinePosition)) = timeline->position;
}

void timeline_defer(Timeline *timeline, const Entry *entry, size_t n_name_bytes) {
    size_t size = sizeof(EntryRecord) + record_args_size(entry->args, entry->n_args);
    if (!output_run_has_room(timeline->output, size))
        timeline_start_run(timeline, size);
    EntryRecord *record = output_add_record(timeline->output, size);
    record->marker = RECORD_ENTRY;
    record->size = size / OUTPUT_RECORD_ALIGNMENT;
    record->entry = *entry;
    record->entry.args = record->args;
    record_args_copy(record->args, entry->args, entry->n_args);
    if (n_name_bytes > size)
        output_charge(timeline->output, n_name_bytes);
    if (entry_moves_clock(entry, &timeline->position))
        timeline->position.clock_ns = entry->ns;
}
