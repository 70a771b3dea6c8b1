/*
 * Draws a flame graph as SVG elements, with the outermost spans at the top and siblings in the order of their
 * names. The graph needs no script; flame.js adds zooming and searching.
 */
#pragma once

#include "daemon/lib/export/html/markup.h"

/* A frame's colour, as 0xRRGGBB, and a further line of its tooltip. */
typedef struct FlameTint {
    uint32_t colour;
    const char *note;
} FlameTint;

typedef struct Flame {
    const Aggregate *aggregate;
    double *widths;   /* Shares of the whole, by node id. */
    double min_width; /* Narrower frames are left out. */
    unsigned height;  /* In pixels. */
    unsigned n_left_out;
    const FlameTint *tints; /* By node id. The caller may set this, in place of the colours by name. */
} Flame;

/* Sorts the tree, which must be finished and outlive the result. */
Flame *flame_new(Aggregate *aggregate);
void flame_free(Flame *flame);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flame, flame_free)

/* Writes an <svg> element as wide as its parent, `y` pixels from the top. */
void flame_write(const Flame *flame, Output *output, unsigned y);
/* Writes a few sentences on what is shown and what is missing. */
void flame_write_caption(const Flame *flame, Output *output);
/* Writes a whole SVG file. `notes` is plain text, which stands before the caption. */
void flame_write_file(const Flame *flame, Output *output, const char *title, const char *notes);
