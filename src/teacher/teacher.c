/* What is the same for every kind of teacher: limits on its calls, and what they cost. */
#include "teacher/teacher.h"

#include "teacher/noise.h"

HpTeacher *hp_teacher_new(const HpTeacherOps *ops, const char *name, const HpAgent *student)
{
    HpTeacher *teacher = g_new(HpTeacher, 1);
    *teacher = (HpTeacher){ops, g_strdup(name), .student = student, .spent = json_object(),
                           .max_calls = SIZE_MAX};
    return teacher;
}

void hp_teacher_free(HpTeacher *teacher)
{
    if (!teacher)
        return;
    if (teacher->owns_client)
        hp_client_free(teacher->client);
    hp_sorted_vocab_free(teacher->vocab);
    json_decref(teacher->spent);
    g_free(teacher->agent);
    g_free(teacher->name);
    g_free(teacher);
}

/* By the tables of ids, since models pad their vocabularies to different sizes. */
static bool check_vocabulary(const HpModel *own, const HpModel *student, GError **error)
{
    g_autoptr(GString) ours = g_string_new(NULL);
    g_autoptr(GString) theirs = g_string_new(NULL);
    for (int32_t id = 0; (size_t)id < MAX(own->n_tokens, student->n_tokens); id++) {
        hp_tokenizer_decode_bytes(own->tokenizer, &id, 1, g_string_truncate(ours, 0));
        hp_tokenizer_decode_bytes(student->tokenizer, &id, 1, g_string_truncate(theirs, 0));
        if (g_string_equal(ours, theirs))
            continue;
        g_autofree char *one = g_strescape(ours->str, NULL),
                        *other = g_strescape(theirs->str, NULL);
        return hp_fail(error, HP_ERROR_USAGE,
                       "the teacher must score the student's tokens, but their vocabularies "
                       "differ: id %d is \"%s\" in %s and \"%s\" in %s",
                       id, one, own->name, other, student->name);
    }
    return true;
}

bool hp_teacher_check_scores(const HpTeacher *teacher, GError **error)
{
    if (!teacher->agent || !teacher->agent->is_reader)
        return hp_fail(error, HP_ERROR_USAGE,
                       "the teacher must score the student's tokens, which takes a second local "
                       "model, not %s: set teacher=MODEL or teacher=RUN",
                       teacher->name);
    return check_vocabulary(teacher->agent->model, teacher->student->model, error);
}

/* ---- What questions cost ---- */

HpUsage hp_teacher_usage(const HpTeacher *teacher)
{
    uint64_t n_computed =
        teacher->agent ? hp_engine_info(teacher->agent->engine).forward_tokens : 0;
    return (HpUsage){g_get_monotonic_time(),
                     teacher->client ? hp_client_count_billed(teacher->client) : n_computed};
}

static const char *const duty_names[] = {"review", "advise", "rank", "judge", "score"};

size_t hp_duty_count_calls(const json_t *spent, HpDuty duty)
{
    return (size_t)hp_json_get_number(json_object_get(spent, duty_names[duty]), "calls");
}

static void add_spent(const HpTeacher *teacher, HpDuty duty, const char *unit, double amount)
{
    if (!json_object_get(teacher->spent, duty_names[duty]))
        json_object_set_new(teacher->spent, duty_names[duty], json_object());
    json_t *sums = json_object_get(teacher->spent, duty_names[duty]);
    json_object_set_new(sums, unit, json_real(hp_json_get_number(sums, unit) + amount));
}

void hp_teacher_charge(const HpTeacher *teacher, HpDuty duty, HpUsage before)
{
    HpUsage now = hp_teacher_usage(teacher);
    add_spent(teacher, duty, "seconds", (double)(now.time_us - before.time_us) / G_USEC_PER_SEC);
    add_spent(teacher, duty, "tokens", (double)(now.n_tokens - before.n_tokens));
}

size_t hp_teacher_count_calls_left(const HpTeacher *teacher)
{
    size_t n_made = hp_duty_count_calls(teacher->spent, HP_DUTY_REVIEW) +
                    hp_duty_count_calls(teacher->spent, HP_DUTY_ADVISE) +
                    hp_duty_count_calls(teacher->spent, HP_DUTY_RANK);
    return teacher->max_calls - MIN(n_made, teacher->max_calls);
}

size_t hp_teacher_take_calls(const HpTeacher *teacher, HpDuty duty, size_t n)
{
    if (duty != HP_DUTY_JUDGE)
        n = MIN(n, hp_teacher_count_calls_left(teacher));
    add_spent(teacher, duty, "calls", (double)n);
    return n;
}

/* The first of the questions, as many as there are calls left for. It lends them, to be read. */
static GArray affordable(const HpTeacher *teacher, HpDuty duty, const GArray *questions)
{
    return (GArray){questions->data, (guint)hp_teacher_take_calls(teacher, duty, questions->len)};
}

/* ---- Questions ---- */

static bool review(const HpTeacher *teacher, GArray *reviews, GError **error)
{
    HpUsage before = hp_teacher_usage(teacher);
    GArray asked = affordable(teacher, HP_DUTY_REVIEW, reviews);
    if (!teacher->ops->review(teacher, &asked, error) ||
        !hp_noise_corrupt_reviews(teacher, &asked, error))
        return false;
    for (size_t i = asked.len; i < reviews->len; i++)
        g_array_index(reviews, HpReview, i).failed = true;
    hp_teacher_charge(teacher, HP_DUTY_REVIEW, before);
    return true;
}

GArray *hp_teacher_review_with(const HpTeacher *teacher, const GPtrArray *episodes,
                               HpReviewSettings settings, GError **error)
{
    g_autoptr(GArray) reviews = hp_questions_new(HP_DUTY_REVIEW);
    for (size_t i = 0; i < episodes->len; i++) {
        HpReview question = hp_review_new(episodes->pdata[i], settings);
        g_array_append_val(reviews, question);
    }
    return review(teacher, reviews, error) ? g_steal_pointer(&reviews) : NULL;
}

GArray *hp_teacher_review(const HpTeacher *teacher, const GPtrArray *episodes,
                          size_t max_candidates, GError **error)
{
    return hp_teacher_review_with(teacher, episodes,
                                  (HpReviewSettings){.max_candidates = max_candidates}, error);
}

bool hp_teacher_advise(const HpTeacher *teacher, GArray *advice, GError **error)
{
    HpUsage before = hp_teacher_usage(teacher);
    GArray asked = affordable(teacher, HP_DUTY_ADVISE, advice);
    if (!teacher->ops->advise(teacher, &asked, error))
        return false;
    hp_noise_corrupt_advice(teacher, &asked);
    hp_teacher_charge(teacher, HP_DUTY_ADVISE, before);
    return true;
}

bool hp_teacher_rank(const HpTeacher *teacher, GArray *rankings, GError **error)
{
    HpUsage before = hp_teacher_usage(teacher);
    bool is_free = teacher->agent && !teacher->agent->is_reader; /* the student itself */
    GArray asked = is_free ? *rankings : affordable(teacher, HP_DUTY_RANK, rankings);
    if (!teacher->ops->rank(teacher, &asked, error))
        return false;
    hp_teacher_charge(teacher, HP_DUTY_RANK, before);
    return true;
}

void hp_verdict_complete(HpVerdict *verdict, const HpTeacher *teacher)
{
    if (teacher->settings.rubric)
        verdict->won = verdict->answered && verdict->score >= teacher->settings.pass_score;
    else
        verdict->score = verdict->won;
}

static bool judge(const HpTeacher *teacher, GArray *verdicts, GError **error)
{
    HpUsage before = hp_teacher_usage(teacher);
    if (!teacher->ops->judge(teacher, verdicts, error))
        return false;
    hp_teacher_charge(teacher, HP_DUTY_JUDGE, before);
    hp_teacher_take_calls(teacher, HP_DUTY_JUDGE, verdicts->len);
    for (size_t i = 0; i < verdicts->len; i++)
        hp_verdict_complete(&g_array_index(verdicts, HpVerdict, i), teacher);
    return true;
}

GArray *hp_teacher_judge(const HpTeacher *teacher, const GPtrArray *episodes, GError **error)
{
    g_autoptr(GArray) verdicts = hp_questions_new(HP_DUTY_JUDGE);
    for (size_t i = 0; i < episodes->len; i++) {
        HpVerdict verdict = {.episode = episodes->pdata[i]};
        g_array_append_val(verdicts, verdict);
    }
    return judge(teacher, verdicts, error) ? g_steal_pointer(&verdicts) : NULL;
}

bool hp_teacher_answer(const HpTeacher *teacher, HpDuty duty, GArray *questions, GError **error)
{
    if (duty == HP_DUTY_REVIEW)
        return review(teacher, questions, error);
    if (duty == HP_DUTY_JUDGE)
        return judge(teacher, questions, error);
    return hp_teacher_advise(teacher, questions, error);
}
