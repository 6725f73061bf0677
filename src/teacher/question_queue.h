/* Questions of one duty that come up during a rollout (agent/follower.h). A hosted teacher gets
 * each at once, and answers while the engine works. Any other teacher needs the engine or the
 * environment itself, so it gets them in one batch when the rollout is idle. The answers are the
 * same either way. */
#pragma once

#include "teacher/teacher.h"

typedef struct HpQuestionQueue HpQuestionQueue;

/* The duty is to review, advise or judge. `most_calls` bounds what all the questions can take of
 * the teacher's max_calls. If fewer are left, a hosted teacher too gets batches, so that timing
 * can't decide which questions go unanswered. Nothing else may ask the teacher while the queue is
 * waiting. */
HpQuestionQueue *hp_question_queue_new(const HpTeacher *teacher, HpDuty duty, double most_calls);
/* Drops the questions that are under way. */
void hp_question_queue_free(HpQuestionQueue *queue);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpQuestionQueue, hp_question_queue_free)

/* Copies an HpReview, HpAdvice or HpVerdict, and takes what that owns. A batch is in the order of
 * `place`, and equal places keep the order in which they were added. */
void hp_question_queue_add(HpQuestionQueue *queue, const void *question, size_t place);
/* Whether a poll has yet to return some question. */
bool hp_question_queue_is_waiting(const HpQuestionQueue *queue);
/* A new array that lends the questions which have been dealt with since the last poll, answered or
 * not. is_idle is as for a follower. After an error, the queue can only be freed. */
GPtrArray *hp_question_queue_poll(HpQuestionQueue *queue, bool is_idle, GError **error);
/* Empties a queue that is not waiting, into a new array of its questions in a batch's order. */
GArray *hp_question_queue_take_all(HpQuestionQueue *queue);
