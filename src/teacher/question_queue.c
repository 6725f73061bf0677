#include "teacher/question_queue.h"

#include "teacher/hosted.h"

#include <string.h>

enum { IDLE_WAIT_MS = 10 }; /* short, since another queue may be waiting too */

typedef struct {
    union {
        HpReview review;
        HpAdvice advice;
        HpVerdict verdict;
    } question;
    size_t place;
    size_t n_awaited; /* answers from a hosted teacher */
} Entry;

struct HpQuestionQueue {
    const HpTeacher *teacher;
    HpDuty duty;
    bool asks_at_once;
    GPtrArray *entries;  /* Entry: all of them, owned */
    GPtrArray *held;     /* those that await a batch */
    GPtrArray *finished; /* the questions that the next poll returns */
    GHashTable *awaited; /* the owner of an HpAnswer to come -> its Entry */
};

HpQuestionQueue *hp_question_queue_new(const HpTeacher *teacher, HpDuty duty, double most_calls)
{
    /* A client that the student shares would hand each the other's answers, and a review with an
     * error put into it waits for further advice. */
    bool asks_at_once = teacher->owns_client && teacher->error_rate == 0 &&
                        most_calls <= (double)hp_teacher_count_calls_left(teacher);
    HpQuestionQueue *queue = g_new(HpQuestionQueue, 1);
    *queue = (HpQuestionQueue){teacher,
                               duty,
                               asks_at_once,
                               .entries = g_ptr_array_new_with_free_func(g_free),
                               .held = g_ptr_array_new(),
                               .finished = g_ptr_array_new(),
                               .awaited = g_hash_table_new(NULL, NULL)};
    return queue;
}

void hp_question_queue_free(HpQuestionQueue *queue)
{
    if (!queue)
        return;
    if (g_hash_table_size(queue->awaited) > 0)
        hp_client_cancel(queue->teacher->client);
    g_array_unref(hp_question_queue_take_all(queue));
    g_ptr_array_unref(queue->entries);
    g_ptr_array_unref(queue->held);
    g_ptr_array_unref(queue->finished);
    g_hash_table_unref(queue->awaited);
    g_free(queue);
}

bool hp_question_queue_is_waiting(const HpQuestionQueue *queue)
{
    return queue->held->len + queue->finished->len + g_hash_table_size(queue->awaited) > 0;
}

/* ---- In batches ---- */

static int compare_places(const void *a, const void *b)
{
    size_t first = (*(Entry *const *)a)->place, second = (*(Entry *const *)b)->place;
    return (first > second) - (first < second);
}

/* Sorts the entries, and moves their questions into a new array. */
static GArray *batch_new(HpDuty duty, GPtrArray *entries)
{
    g_ptr_array_sort(entries, compare_places); /* which is stable */
    GArray *batch = hp_questions_new(duty);
    for (size_t i = 0; i < entries->len; i++)
        g_array_append_vals(batch, &((Entry *)entries->pdata[i])->question, 1);
    return batch;
}

GArray *hp_question_queue_take_all(HpQuestionQueue *queue)
{
    GArray *all = batch_new(queue->duty, queue->entries);
    g_ptr_array_set_size(queue->entries, 0);
    return all;
}

static bool ask_held(HpQuestionQueue *queue, GError **error)
{
    g_autoptr(GArray) batch = batch_new(queue->duty, queue->held);
    bool ok = hp_teacher_answer(queue->teacher, queue->duty, batch, error);
    size_t size = g_array_get_element_size(batch);
    for (size_t i = 0; i < batch->len; i++) {
        Entry *entry = queue->held->pdata[i];
        memcpy(&entry->question, batch->data + i * size, size);
        g_ptr_array_add(queue->finished, &entry->question);
    }
    g_array_set_clear_func(batch, NULL); /* the entries own the questions again */
    g_ptr_array_set_size(queue->held, 0);
    return ok;
}

/* ---- One at a time ---- */

static void await_answer(HpQuestionQueue *queue, Entry *entry, void *owner)
{
    g_hash_table_insert(queue->awaited, owner, entry);
    entry->n_awaited++;
}

static void finish_if_answered(HpQuestionQueue *queue, Entry *entry)
{
    if (entry->n_awaited > 0)
        return;
    if (queue->duty == HP_DUTY_JUDGE)
        hp_verdict_complete(&entry->question.verdict, queue->teacher);
    g_ptr_array_add(queue->finished, &entry->question);
}

static void take_answer(HpQuestionQueue *queue, const HpAnswer *answer)
{
    Entry *entry = g_hash_table_lookup(queue->awaited, answer->owner);
    g_hash_table_remove(queue->awaited, answer->owner);
    entry->n_awaited--;
    HpDuty duty = answer->owner == &entry->question ? queue->duty : HP_DUTY_ADVISE;
    hp_hosted_take(queue->teacher, duty, answer);
    for (size_t i = 0; duty == HP_DUTY_REVIEW && i < entry->question.review.candidates->len; i++) {
        HpAdvice *candidate = &g_array_index(entry->question.review.candidates, HpAdvice, i);
        if (hp_hosted_ask_again(queue->teacher, candidate))
            await_answer(queue, entry, candidate);
    }
    finish_if_answered(queue, entry);
}

/* Takes all the answers that have come. With may_wait, it waits a little for the first. */
static bool collect(HpQuestionQueue *queue, bool may_wait, GError **error)
{
    for (int wait_ms = may_wait ? IDLE_WAIT_MS : 0;; wait_ms = 0) {
        g_autoptr(HpAnswer) answer = NULL;
        if (!hp_client_poll(queue->teacher->client, wait_ms, &answer, error))
            return false;
        if (!answer)
            return true;
        take_answer(queue, answer);
    }
}

/* ---- Either way ---- */

void hp_question_queue_add(HpQuestionQueue *queue, const void *question, size_t place)
{
    Entry *entry = g_new0(Entry, 1);
    memcpy(&entry->question, question, hp_question_size(queue->duty));
    entry->place = place;
    g_ptr_array_add(queue->entries, entry);
    if (!queue->asks_at_once) {
        g_ptr_array_add(queue->held, entry);
        return;
    }
    size_t n_granted = hp_teacher_take_calls(queue->teacher, queue->duty, 1);
    g_assert(n_granted == 1);
    if (hp_hosted_ask(queue->teacher, queue->duty, &entry->question))
        await_answer(queue, entry, &entry->question);
    finish_if_answered(queue, entry);
}

GPtrArray *hp_question_queue_poll(HpQuestionQueue *queue, bool is_idle, GError **error)
{
    if (is_idle && queue->held->len > 0 && !ask_held(queue, error))
        return NULL;
    if (g_hash_table_size(queue->awaited) > 0) {
        HpUsage before = hp_teacher_usage(queue->teacher);
        if (!collect(queue, is_idle && queue->finished->len == 0, error))
            return NULL;
        hp_teacher_charge(queue->teacher, queue->duty, before);
    }
    GPtrArray *finished = queue->finished;
    queue->finished = g_ptr_array_new();
    return finished;
}
