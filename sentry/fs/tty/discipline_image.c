/* A line discipline in a checkpoint. Positions are counted from what is to be read next. */
#include "sentry/fs/tty/editor.h"

static void visit_ring(struct image *image, struct ring *ring)
{
    size_t length = image_count(image, ring_length(ring), RING_BYTES);
    ring->added = ring->taken + length;
    struct span first =
        span_up_to(span_after(SPAN_OF(ring->data), ring->taken % RING_BYTES), length);
    image_span(image, first);
    image_span(image, span_up_to(SPAN_OF(ring->data), length - first.length));
}

static void visit_input(struct image *image, struct discipline *line)
{
    visit_ring(image, &line->typed);
    size_t length = image_count(image, line->edited - line->read, DISCIPLINE_INPUT_MAX);
    line->edited = line->read + length;
    line->finished = line->read + image_unsigned(image, line->finished - line->read, length);
    for (size_t position = line->read; position != line->edited; position++)
        VISIT_WITHIN(image, *editor_cell(line, position), 0, CELL_ENDS_LINE | UINT8_MAX);
    VISIT(image, line->next_is_literal);
    VISIT(image, line->printing_erasure);
}

static void visit_output(struct image *image, struct discipline *line)
{
    visit_ring(image, &line->output);
    VISIT(image, line->column);
    VISIT(image, line->line_column);
    VISIT(image, line->stopped);
    VISIT(image, line->suspended);
    size_t shown = image->loading ? 0 : discipline_output_length(line);
    line->stopped_at =
        line->output.taken + image_unsigned(image, shown, ring_length(&line->output));
}

void discipline_visit(struct image *image, struct discipline *line)
{
    VISIT_ABI(image, line->modes);
    VISIT(image, line->status);
    visit_input(image, line);
    visit_output(image, line);
}
