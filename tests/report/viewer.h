/* A local file in real Chromium, with an ear for all that it complains of or asks for. */
#pragma once

#include "base/json.h"

typedef struct Viewer Viewer;

Viewer *viewer_new(void);
void viewer_free(Viewer *viewer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Viewer, viewer_free)

/* Returns once the file has loaded. */
void viewer_open(Viewer *viewer, const char *folder, const char *name);
/* Goes to the part of it that follows "#", and returns once the page has handled that. */
void viewer_follow(Viewer *viewer, const char *fragment);
/* Sends a DevTools command, whose parameters are JSON written with ' for ". */
void viewer_send(Viewer *viewer, const char *method, const char *quoted);
/* Presses keys in turn, as in "j ArrowDown Enter". */
void viewer_press(Viewer *viewer, const char *keys);

/* The value of a JavaScript expression, in which `one` and `all` find elements by selector. */
json_t *viewer_ask(Viewer *viewer, const char *expression);
/* The expression must be true. */
void viewer_assert(Viewer *viewer, const char *expression);

/* Console messages, exceptions, dialogs and requests for anything but the file, as DevTools' events
 * with one on each line. Lent until the next call. */
const char *viewer_get_complaints(Viewer *viewer);
