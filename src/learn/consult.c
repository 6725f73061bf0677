#include "learn/consult.h"

#include "teacher/question_queue.h"

typedef struct {
    HpDuty duty;
    HpReviewSettings review;
    HpQuestionQueue *queue;
} Consultation;

static void ask_about(void *data, HpEpisode *episode, size_t place)
{
    const Consultation *consultation = data;
    if (episode->end == HP_END_ERROR)
        return;
    if (consultation->duty == HP_DUTY_REVIEW) {
        HpReview review = hp_review_new(episode, consultation->review);
        hp_question_queue_add(consultation->queue, &review, place);
        return;
    }
    for (size_t i = 0; i < episode->turns->len; i++) {
        HpAdvice advice = {.turn = ((HpTurn *)episode->turns->pdata[i])->parent};
        hp_question_queue_add(consultation->queue, &advice, place);
    }
}

static bool is_waiting(const void *data)
{
    return hp_question_queue_is_waiting(((const Consultation *)data)->queue);
}

static bool poll_answers(void *data, bool is_idle, G_GNUC_UNUSED GPtrArray *out, GError **error)
{
    g_autoptr(GPtrArray) answered =
        hp_question_queue_poll(((Consultation *)data)->queue, is_idle, error);
    return answered;
}

static GArray *play_and_ask(const HpStepContext *context, size_t group_size,
                            Consultation consultation, HpStepResult *result, GError **error)
{
    size_t calls_each = consultation.duty == HP_DUTY_REVIEW
                            ? hp_review_count_most_calls(consultation.review)
                            : context->agent->settings.max_turns;
    double most_calls = (double)context->settings->tasks * (double)group_size * (double)calls_each;
    g_autoptr(HpQuestionQueue) queue =
        hp_question_queue_new(context->teacher, consultation.duty, most_calls);
    consultation.queue = queue;
    HpFollowUp follow_up = {
        .follower = {ask_about, is_waiting, poll_answers, .data = &consultation}};
    return hp_groups_play_followed(context, group_size, follow_up, result, error)
               ? hp_question_queue_take_all(queue)
               : NULL;
}

GArray *hp_groups_play_reviewed(const HpStepContext *context, size_t group_size,
                                HpReviewSettings settings, HpStepResult *result, GError **error)
{
    return play_and_ask(context, group_size, (Consultation){HP_DUTY_REVIEW, .review = settings},
                        result, error);
}

GArray *hp_groups_play_advised(const HpStepContext *context, size_t group_size,
                               HpStepResult *result, GError **error)
{
    return play_and_ask(context, group_size, (Consultation){.duty = HP_DUTY_ADVISE}, result, error);
}
