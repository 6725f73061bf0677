/* An episode as a model is shown it to be asked about it: one line of JSON, in which no observation
 * and no reply can break out of its string. */
#pragma once

#include "teacher/teacher.h"

/* Whether the turn's actions are replies with tool calls, and its observations messages. */
bool hp_turn_chats(const HpTurn *turn);

/* An action of the turn's episode, which may be NULL, as a text or null. In a chat it is
 * {"content", "tool_calls": [{"name", "arguments"}]}. */
json_t *hp_transcript_action_new(const HpTurn *turn, const char *action);
/* The "start", the "turns" up to `last` and, in a chat, the "tools". */
json_t *hp_transcript_new(const HpTurn *last);

/* The messages that put a request about the transcript, which is consumed. They give the teacher's
 * rubric and, unless it `judges`, its instructions. */
json_t *hp_transcript_messages_take(const HpTeacher *teacher, bool judges, json_t *transcript,
                                    const char *request);

/* The question that a judge without a rubric answers with yes or no. */
const char *hp_verdict_get_question(const HpTurn *last);
