/* Repairs the text of one event whose producer did not escape its strings, or printed a bare NaN. */
#pragma once

#include <glib.h>

/*
 * `text` starts at the event's brace. Appends the repaired event to `repaired` and returns the number of
 * bytes that it took, or 0 if the event does not end within `size`. The result may still be no JSON.
 */
size_t repair_event(const char *text, size_t size, GString *repaired);
