/* Reads strings, bare keys and numbers a byte at a time, for schema_reader.c. */
#pragma once

#include "agent/shape.h"

typedef enum {
    REFUSED,
    TAKEN,
    LAST,   /* taken, and the frame's value is whole */
    AFTER,  /* the value was already whole, so the byte is its parent's */
    HANDED, /* to a frame that was pushed for it, or to the next phase of this one */
} Verdict;

/* The phase of a new frame, and that of a string which is open. */
enum { START, TEXT };

Verdict hp_frame_read_string(HpFrame *frame, char byte);
Verdict hp_frame_read_bare_key(HpFrame *frame, char byte);
Verdict hp_frame_read_number(HpFrame *frame, char byte);

/* Whether nearly any text may come next. */
bool hp_frame_is_in_text(const HpFrame *frame);
/* The next byte of what would end that text; 0 if there is no one such byte. */
char hp_frame_get_closing_byte(const HpFrame *frame);
