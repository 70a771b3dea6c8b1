/* The words for the links of a cause's chain. phrases.h puts them together. */
#pragma once

#include "daemon/lib/analysis/explain/explanation.h"

/* Returns whether the link says more than "running", "blocked" or "preempted". */
bool link_has_news(const Link *link);
/* Returns "waited 57 ms for a mutex, in total (cart.c:88)". `time` may be NULL. */
char *link_action(const Tables *tables, const Link *link, const char *time);
/* Returns "held by thread 'sync' in flush, which ...". `waiter` is the link before. */
char *link_sentence(const Tables *tables, const Link *waiter, const Link *link, const char *time);
char *link_closing_cycle(const Tables *tables, const Link *waiter, const Link *first);

/* Returns words to put after the name of a span that the product made by itself, or "". */
const char *span_gloss(const char *name);
