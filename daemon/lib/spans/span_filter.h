/*
 * A sink that passes on to another only what a selection keeps, clipped to the selection's times. The
 * children of a dropped span go to its nearest kept ancestor.
 */
#pragma once

#include "daemon/lib/spans/selection.h"

typedef struct SpanFilter SpanFilter;

SpanFilter *span_filter_new(const Selection *selection, const Tables *tables, SpanSink *output);
void span_filter_free(SpanFilter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SpanFilter, span_filter_free)

SpanSink *span_filter_input(SpanFilter *filter);
/* Call this after the input's last span has ended. */
void span_filter_finish(SpanFilter *filter);
