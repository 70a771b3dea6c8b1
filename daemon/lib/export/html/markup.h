/* What the SVG and the HTML export share. */
#pragma once

#include "daemon/lib/analysis/aggregate.h"
#include "daemon/lib/export/exporter.h"

/* These hold the style sheets and scripts of this folder. */
extern const char *const web_flame_css, *const web_flame_js, *const web_page_css, *const web_page_js;

/* Writes users' text as the content of an element or of a quoted attribute. */
void markup_text(Output *output, const char *text);
/* Returns a capture's title: its command, else its session, else the last part of the label. */
char *markup_title(const Tables *tables, const char *label);
