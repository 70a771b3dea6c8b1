/*
 * A sink that passes on to another only what a selection keeps, clipped to its times. The children of a span
 * that is dropped go to its nearest kept ancestor.
 *
 * Whether a span is long enough, or reaches into the range, is not known at its begin. Its begin and whatever
 * follows on its thread then wait in a backlog until it has lasted long enough or has ended too soon.
 */
#pragma once

#include "daemon/lib/spans/selection.h"

typedef struct SpanFilter SpanFilter;

SpanFilter *span_filter_new(const Selection *selection, const Tables *tables, SpanSink *output);
void span_filter_free(SpanFilter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SpanFilter, span_filter_free)

SpanSink *span_filter_input(SpanFilter *filter);
/* Call it after the input's last span has ended. */
void span_filter_finish(SpanFilter *filter);
