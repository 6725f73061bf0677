/* Results as text for people. */
#pragma once

#include "base/json.h"
#include "base/progress.h"

/* printf, with invisible characters spelt out. It is for any format that takes a string from
 * outside. */
void hp_printf(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* A chat's reply, in the text of chat/calls.h: what it says, and a line for each call. */
void hp_print_reply(const char *prefix, const char *reply);
/* A chat's message, after its role. */
void hp_print_message(const char *indent, const json_t *message);

/* Says whose scores the figures are, unless `judge` is NULL or "none". */
void hp_print_judge(const char *judge);
/* One line for an evaluation's totals, and the gain if that is an object. */
void hp_print_success(const char *label, const json_t *totals, const json_t *gain);
/* Why the first episode that was truncated or broke did so, if there was one. */
void hp_print_first_cause(const json_t *summary);
/* Both, for one stage or HP_STAGE_START of hp_run_summary_new. Nothing if not evaluated. */
void hp_print_stage(const json_t *summary, int stage);
/* The "warnings" of a summary or an evaluation. */
void hp_print_warnings(const json_t *summary);
/* A run's warnings, and then its verdict. */
void hp_print_verdict(const json_t *summary);
/* One of hp_read_episodes. */
void hp_print_episode(const json_t *episode);

/* Lists at most n_listed of the lost episodes, replayed ones first, and then the totals. */
void hp_print_blame(const json_t *report, bool chats, size_t n_listed);
