/* Each question shows the episode's transcript, and asks for a JSON object. */
#include "teacher/hosted.h"

#include "agent/conversation.h"
#include "agent/resolve.h"
#include "chat/calls.h"
#include "net/hosted/completion.h"
#include "teacher/factory.h"
#include "teacher/transcript.h"

#include <math.h>

enum { MAX_SENTENCE_CHARACTERS = 300 };

/* ---- Questions ---- */

static json_t *strings_new(char **texts)
{
    json_t *list = json_array();
    for (; *texts; texts++)
        json_array_append_new(list, hp_json_string_new(*texts));
    return list;
}

static json_t *numbers_schema_new(size_t first, size_t last)
{
    json_t *numbers = json_array();
    for (size_t i = first; i <= last; i++)
        json_array_append_new(numbers, json_integer((json_int_t)i));
    return json_pack("{s:s, s:o}", "type", "integer", "enum", numbers);
}

static json_t *list_schema_take(json_t *item, size_t most)
{
    return json_pack("{s:s, s:o, s:I}", "type", "array", "items", item, "maxItems",
                     (json_int_t)most);
}

typedef struct {
    const HpTurn *last;
    json_t *record, *properties; /* consumed */
    const char *request;
    void *owner;
    bool judges;
} Query;

static void ask(const HpTeacher *teacher, Query query)
{
    json_t *messages =
        hp_transcript_messages_take(teacher, query.judges, query.record, query.request);
    const HpTurn *last = query.last;
    HpRandom salt = hp_random_fork(last->tree->random, last->episode ? last->episode->index : 0);
    hp_client_ask(teacher->client,
                  (HpQuestion){messages, query.properties, 0, salt.key, .owner = query.owner});
}

static bool take_answers(const HpTeacher *teacher, HpDuty duty, GError **error)
{
    while (true) {
        g_autoptr(HpAnswer) answer = NULL;
        if (!hp_client_wait(teacher->client, &answer, error))
            return false;
        if (!answer)
            return true;
        hp_hosted_take(teacher, duty, answer);
    }
}

/* NULL if the object has no such text. */
static char *sentence_dup(const json_t *object, const char *key)
{
    const char *text = hp_json_get_string(object, key);
    return text && *text
               ? g_utf8_substring(text, 0, MIN(g_utf8_strlen(text, -1), MAX_SENTENCE_CHARACTERS))
               : NULL;
}

/* A whole number from first to last, even if it is written as text. 0 for anything else. */
static size_t read_number(const json_t *value, size_t first, size_t last)
{
    guint64 number = 0;
    double real = json_number_value(value);
    if (json_is_string(value))
        g_ascii_string_to_unsigned(json_string_value(value), 10, 0, last, &number, NULL);
    else if (real > 0 && real <= (double)last && real == floor(real))
        number = (guint64)real;
    return number >= first && number <= last ? number : 0;
}

/* ---- Actions ---- */

#define REPLY_FORM                                                                                 \
    "{\"content\": what it says to the user or \"\", \"tool_calls\": [{\"name\": a tool, "         \
    "\"arguments\": a JSON object written as a string}], which may be empty}"

static json_t *tool_names_new(const HpTurn *turn)
{
    g_autoptr(json_t) tools = hp_turn_tools_new(turn);
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(tools); i++)
        json_array_append(
            names, json_object_get(json_object_get(json_array_get(tools, i), "function"), "name"));
    return names;
}

/* Arguments are a string, since a strict schema can't hold an object of any keys. */
static json_t *action_schema_new(const HpTurn *turn)
{
    if (!hp_turn_chats(turn))
        return json_pack("{s:s}", "type", "string");
    g_autoptr(json_t) names = tool_names_new(turn);
    json_t *call = hp_object_schema_take(
        json_pack("{s:{s:s, s:O*}, s:{s:s}}", "name", "type", "string", "enum",
                  json_array_size(names) > 0 ? names : NULL, "arguments", "type", "string"));
    return hp_object_schema_take(json_pack("{s:{s:s}, s:{s:s, s:o}}", "content", "type", "string",
                                           "tool_calls", "type", "array", "items", call));
}

/* A log may leave out its tools, and then any will do. */
static bool is_offered(const json_t *call, const json_t *names)
{
    const json_t *name = json_object_get(json_object_get(call, "function"), "name");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_equal(json_array_get(names, i), name))
            return true;
    return json_array_size(names) == 0;
}

/* NULL unless it is a reply that calls only the episode's tools. */
static char *named_reply_dup(json_t *named, const HpTurn *turn)
{
    g_autoptr(json_t) given =
        json_is_object(named) ? json_copy(named) : json_pack("{s:O*}", "content", named);
    json_object_set_new(given, "role", json_string("assistant"));
    g_autoptr(json_t) message = hp_message_read(given, NULL);
    g_autofree char *text = message ? hp_reply_text_dup(message) : g_strdup("");
    g_autoptr(json_t) reply = hp_reply_parse(text);
    g_autoptr(json_t) names = tool_names_new(turn);
    const json_t *calls = json_object_get(reply, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++)
        if (!is_offered(json_array_get(calls, i), names))
            return NULL;
    return calls || *hp_message_get_content(reply) ? hp_reply_text_dup(reply) : NULL;
}

static char **named_action_new(const json_t *object, const HpTurn *turn)
{
    json_t *named = json_object_get(object, "action");
    g_autofree char *action =
        hp_turn_chats(turn) ? named_reply_dup(named, turn) : g_strdup(json_string_value(named));
    return action ? g_strdupv((char *[]){action, NULL}) : NULL;
}

static void take_advice(const HpAnswer *answer)
{
    HpAdvice *advice = answer->owner;
    advice->actions = named_action_new(answer->object, advice->turn);
}

static void ask_for_action(const HpTeacher *teacher, const HpTurn *last, HpAdvice *advice)
{
    json_t *record = hp_transcript_new(last), *action = action_schema_new(last);
    if (last->actions && !hp_turn_chats(last)) {
        json_object_set_new(record, "allowed_next", strings_new(last->actions));
        json_object_set_new(action, "enum", strings_new(last->actions));
    }
    const char *request =
        hp_turn_chats(last)
            ? "What should the agent's next reply be? Give {\"action\": " REPLY_FORM "}."
            : "Which action should the agent take next? Give {\"action\": text}, spelt "
              "as the agent would have to type it.";
    ask(teacher,
        (Query){last, record, json_pack("{s:o}", "action", action), request, .owner = advice});
}

static bool advise(const HpTeacher *teacher, GArray *advice, GError **error)
{
    for (size_t i = 0; i < advice->len; i++) {
        HpAdvice *one = &g_array_index(advice, HpAdvice, i);
        ask_for_action(teacher, one->turn, one);
    }
    return take_answers(teacher, HP_DUTY_ADVISE, error);
}

/* ---- Reviews ---- */

static bool names_turn(const HpReview *review, const HpTurn *turn)
{
    for (size_t i = 0; i < review->candidates->len; i++)
        if (g_array_index(review->candidates, HpAdvice, i).turn == turn)
            return true;
    return false;
}

static void take_review(const HpAnswer *answer)
{
    HpReview *review = answer->owner;
    const json_t *mistakes = json_object_get(answer->object, "mistakes");
    review->failed = !json_is_array(mistakes);
    review->lesson = sentence_dup(answer->object, "lesson");
    const GPtrArray *turns = review->episode->turns;
    size_t before = review->episode->from->depth;
    for (size_t i = 0; i < json_array_size(mistakes); i++) {
        const json_t *mistake = json_array_get(mistakes, i);
        size_t depth =
            read_number(json_object_get(mistake, "turn"), before + 1, before + turns->len);
        review->n_misplaced += depth == 0;
        if (depth && !names_turn(review, turns->pdata[depth - before - 1]))
            hp_review_add_take(review, turns->pdata[depth - before - 1],
                               named_action_new(mistake, review->episode->from));
    }
    g_array_set_size(review->candidates,
                     MIN(review->candidates->len, review->settings.max_candidates));
}

static bool ask_for_review(const HpTeacher *teacher, HpReview *review)
{
    if (review->episode->turns->len == 0)
        return false;
    size_t max_candidates = review->settings.max_candidates;
    const HpTurn *last = hp_episode_get_last(review->episode);
    json_t *record = hp_transcript_new(last);
    json_object_set_new(record, "outcome", json_string(last->success ? "won" : "lost"));
    json_t *mistake = hp_object_schema_take(json_pack(
        "{s:o, s:o}", "turn", numbers_schema_new(review->episode->from->depth + 1, last->depth),
        "action", action_schema_new(last)));
    g_autofree char *request = g_strdup_printf(
        "At which turns did the agent %s? Name at most %zu, the %s first, or none. Give "
        "{\"mistakes\": "
        "[{\"turn\": number, \"action\": %s}], \"lesson\": one "
        "short sentence of advice for a second try}.",
        hp_turn_chats(last) || teacher->settings.rubric
            ? "break a rule, or do what made the outcome worse"
            : "set itself back, so that finishing took longer or became impossible",
        max_candidates, review->settings.names_earliest ? "earliest" : "most decisive",
        hp_turn_chats(last) ? "the reply that it should have given at that turn, as " REPLY_FORM
                            : "what it should have typed at that turn");
    json_t *properties =
        json_pack("{s:o, s:{s:s}}", "mistakes", list_schema_take(mistake, max_candidates), "lesson",
                  "type", "string");
    ask(teacher, (Query){last, record, properties, request, .owner = review});
    return true;
}

bool hp_hosted_ask_again(const HpTeacher *teacher, HpAdvice *candidate)
{
    const HpTurn *before = candidate->turn->parent;
    if (candidate->actions &&
        hp_action_resolve(candidate->actions[0], (const char *const *)before->actions))
        return false;
    g_clear_pointer(&candidate->actions, g_strfreev);
    if (hp_teacher_take_calls(teacher, HP_DUTY_ADVISE, 1) == 0)
        return false;
    ask_for_action(teacher, before, candidate);
    return true;
}

static bool review_all(const HpTeacher *teacher, GArray *reviews, GError **error)
{
    for (size_t i = 0; i < reviews->len; i++)
        ask_for_review(teacher, &g_array_index(reviews, HpReview, i));
    if (!take_answers(teacher, HP_DUTY_REVIEW, error))
        return false;
    for (size_t i = 0; i < reviews->len; i++) {
        GArray *candidates = g_array_index(reviews, HpReview, i).candidates;
        for (size_t j = 0; j < candidates->len; j++)
            hp_hosted_ask_again(teacher, &g_array_index(candidates, HpAdvice, j));
    }
    return take_answers(teacher, HP_DUTY_ADVISE, error);
}

/* ---- Rankings ---- */

/* Candidates that the answer leaves out tie for last. */
static void take_ranking(const HpAnswer *answer)
{
    HpRanking *ranking = answer->owner;
    const json_t *order = json_object_get(answer->object, "order");
    size_t n = ranking->candidates->len, n_named = json_array_size(order);
    ranking->search->n_tokens += answer->n_tokens;
    ranking->search->n_afresh_tokens += answer->n_tokens;
    for (size_t i = 0; i < n; i++)
        ranking->places[i] = n_named;
    for (size_t i = n_named; i-- > 0;) {
        size_t number = read_number(json_array_get(order, i), 1, n);
        if (!number)
            return;
        ranking->places[number - 1] = i;
    }
    ranking->answered = n_named > 0;
}

static bool rank(const HpTeacher *teacher, GArray *rankings, GError **error)
{
    for (size_t i = 0; i < rankings->len; i++) {
        HpRanking *ranking = &g_array_index(rankings, HpRanking, i);
        size_t n = ranking->candidates->len;
        json_t *record = hp_transcript_new(ranking->turn), *candidates = json_array();
        for (size_t j = 0; j < n; j++)
            json_array_append_new(
                candidates,
                json_pack("{s:I, s:o}", "number", (json_int_t)j + 1, "action",
                          hp_transcript_action_new(
                              ranking->turn, ((HpTurn *)ranking->candidates->pdata[j])->action)));
        json_object_set_new(record, "candidates", candidates);
        json_t *properties =
            json_pack("{s:o}", "order", list_schema_take(numbers_schema_new(1, n), n));
        ask(teacher, (Query){ranking->turn, record, properties,
                             "The agent will take one of the candidates next. Give {\"order\": "
                             "their numbers, from the best to the worst}.",
                             .owner = ranking});
    }
    return take_answers(teacher, HP_DUTY_RANK, error);
}

/* ---- Verdicts ---- */

static void take_verdict(const HpAnswer *answer)
{
    HpVerdict *verdict = answer->owner;
    const json_t *done = json_object_get(answer->object, "done");
    verdict->answered = json_is_boolean(done);
    verdict->won = json_is_true(done);
    if (!verdict->answered)
        verdict->reason =
            g_strdup(answer->failure ? answer->failure : "\"done\" is neither true nor false");
}

/* Even if it is written as text. NAN for anything else. */
static double read_real(const json_t *value)
{
    if (!json_is_string(value))
        return json_is_number(value) ? json_number_value(value) : NAN;
    char *end = NULL;
    double real = g_ascii_strtod(json_string_value(value), &end);
    return end != json_string_value(value) && !*end ? real : NAN;
}

/* A score off the scale isn't clamped: 7 may be out of 10 or of 100. */
static void take_score(const HpAnswer *answer)
{
    HpVerdict *verdict = answer->owner;
    double score = read_real(json_object_get(answer->object, "score"));
    verdict->answered = score >= 0 && score <= 1;
    verdict->score = verdict->answered ? score : 0;
    verdict->reason =
        verdict->answered
            ? sentence_dup(answer->object, "reason")
            : g_strdup(answer->failure ? answer->failure : "the score is not a number from 0 to 1");
}

static void ask_for_verdict(const HpTeacher *teacher, const HpTurn *last, HpVerdict *verdict)
{
    g_autofree char *request =
        g_strconcat(hp_verdict_get_question(last), " Give {\"done\": true or false}.", NULL);
    ask(teacher,
        (Query){last, hp_transcript_new(last), json_pack("{s:{s:s}}", "done", "type", "boolean"),
                request, verdict, .judges = true});
}

static void ask_for_score(const HpTeacher *teacher, const HpTurn *last, HpVerdict *verdict)
{
    json_t *properties =
        json_pack("{s:{s:s}, s:{s:s}}", "reason", "type", "string", "score", "type", "number");
    ask(teacher, (Query){last, hp_transcript_new(last), properties,
                         "How well does the agent's work meet the rubric? Give {\"reason\": one "
                         "short sentence, \"score\": a number from 0 for the worst to 1 for the "
                         "best, to which you convert any other scale}.",
                         verdict, .judges = true});
}

static bool ask_judge(const HpTeacher *teacher, HpVerdict *verdict)
{
    const HpTurn *last = hp_episode_get_last(verdict->episode);
    if (last->observation)
        (teacher->settings.rubric ? ask_for_score : ask_for_verdict)(teacher, last, verdict);
    return last->observation;
}

static bool judge(const HpTeacher *teacher, GArray *verdicts, GError **error)
{
    for (size_t i = 0; i < verdicts->len; i++)
        ask_judge(teacher, &g_array_index(verdicts, HpVerdict, i));
    return take_answers(teacher, HP_DUTY_JUDGE, error);
}

/* ---- Any duty ---- */

bool hp_hosted_ask(const HpTeacher *teacher, HpDuty duty, void *question)
{
    if (duty == HP_DUTY_REVIEW)
        return ask_for_review(teacher, question);
    if (duty == HP_DUTY_JUDGE)
        return ask_judge(teacher, question);
    ask_for_action(teacher, ((HpAdvice *)question)->turn, question);
    return true;
}

void hp_hosted_take(const HpTeacher *teacher, HpDuty duty, const HpAnswer *answer)
{
    if (duty == HP_DUTY_REVIEW)
        take_review(answer);
    else if (duty == HP_DUTY_ADVISE)
        take_advice(answer);
    else if (duty == HP_DUTY_RANK)
        take_ranking(answer);
    else
        (teacher->settings.rubric ? take_score : take_verdict)(answer);
}

const HpTeacherOps hp_hosted_teacher = {review_all, advise, rank, judge, .is_expert = false};
