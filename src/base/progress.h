/* Messages and progress on standard error: one live status line on a terminal, and plain lines
 * anywhere else. Among ranks, only the leader prints. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Prints text and a newline. Its first line follows `prefix`, and the others are indented as far.
 * Invisible characters are spelt out, so that a model or a file can't command the terminal,
 * and secrets are masked. */
void hp_print_text(FILE *stream, const char *prefix, const char *text);

/* Prints a line that stays. */
void hp_progress_note(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Whether standard error is a terminal, where each status line overwrites the one before. */
bool hp_progress_is_live(void);
/* Whether enough time has passed since the last status line to show another. */
bool hp_progress_is_due(void);
void hp_progress_show(const char *progress);
/* Marks the start of new work. Its first status line is due at once on a terminal. */
void hp_progress_restart(void);
/* Wipes the status line. Call it before printing anything else. */
void hp_progress_clear(void);

/* Follows downloads. `report` may be NULL. It is called as bytes arrive, and last with done_bytes
 * == total_bytes. total_bytes is 0 while it is unknown. */
typedef struct {
    void (*report)(void *data, const char *file, uint64_t done_bytes, uint64_t total_bytes);
    void *data;
} HpProgress;

/* Shows downloads on the status line. */
HpProgress hp_progress_download(void);
