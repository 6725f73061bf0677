#include "chat/layouts.h"

#include "chat/calls.h"
#include "chat/content.h"
#include "chat/dialects.h"
#include "chat/padding.h"

#include <math.h>

/* A record has a layout if it has all the keys that the row names. The first row that fits wins. */
typedef struct {
    const char *context;  /* the conversation, or what comes before the reply */
    const char *reply;    /* what the model answered; in a preference, the chosen answer */
    const char *rejected; /* of a preference */
    bool trains_context;  /* where there is a reply: the assistant's earlier messages count too */
    bool is_request;      /* see HpLogEntry; they then count too */
} Layout;

static const Layout layouts[] = {
    /* Preferences */
    {"input", "preferred_output", .rejected = "non_preferred_output"}, /* OpenAI */
    {"input", "preferred_completion",
     .rejected = "non_preferred_completion"},            /* OpenAI's API reference */
    {"prompt", "chosen", .rejected = "rejected"},        /* TRL */
    {"messages", "chosen", .rejected = "rejected"},      /* axolotl */
    {"conversations", "chosen", .rejected = "rejected"}, /* ShareGPT */
    {"instruction", "chosen", .rejected = "rejected"},   /* Alpaca */
    {"instruction", "chosen_response", .rejected = "rejected_response"}, /* axolotl's argilla */
    {"question", "chosen", .rejected = "rejected"},                      /* axolotl's intel */
    {"input", "chosen", .rejected = "rejected"},                         /* axolotl's icr */
    {NULL, "chosen", .rejected = "rejected"},            /* TRL, with no prompt apart */
    {NULL, "messages", .rejected = "rejected_messages"}, /* ms-swift */

    /* A request and its response */
    {"gen_ai.input.messages", "gen_ai.output.messages", .is_request = true}, /* OpenTelemetry */
    {"messages", "response", .is_request = true},
    {"messages", "choices", .is_request = true},
    {"input", "response", .is_request = true},

    /* Conversations */
    {.context = "messages"},      /* OpenAI, Anthropic, LangChain and most trainers */
    {.context = "conversations"}, /* ShareGPT */
    {.context = "conversation"},
    {.context = "traj"},                               /* tau-bench */
    {"instruction", "output", .trains_context = true}, /* Alpaca, whose "history" is trained too */
    {.context = "history"},                            /* SWE-agent */
    {.context = "trajectory"},
    {"prompt", .reply = "completion"}, /* TRL, and OpenAI's older fine-tuning */
    {"prompt", .reply = "response"},
    {"input", "output", .is_request = true}, /* OpenAI's Responses */
    {.context = "input"},                    /* its items alone */
    {.context = "gen_ai.input.messages"},
};

/* ---- Choosing a layout ---- */

static bool fits(const Layout *layout, const json_t *record)
{
    const char *const keys[] = {layout->context, layout->reply, layout->rejected};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (keys[i] && !hp_json_get_given(record, keys[i]))
            return false;
    return true;
}

/* Some data sets have a whole conversation in "messages", and a preference beside it. */
static bool has_whole_conversation(const json_t *record)
{
    const json_t *messages = json_object_get(record, "messages");
    return hp_message_is(json_array_get(messages, json_array_size(messages) - 1), "assistant");
}

static const Layout *find_layout(const json_t *record, bool wants_pairs)
{
    bool is_whole = has_whole_conversation(record);
    for (const Layout *layout = layouts; layout < layouts + G_N_ELEMENTS(layouts); layout++) {
        bool is_needless = is_whole && (layout->rejected ? !wants_pairs : layout->reply != NULL);
        if (!is_needless && fits(layout, record))
            return layout;
    }
    return NULL;
}

static bool refuse_layout(json_t *record, GError **error)
{
    enum { MAX_KEYS_NAMED = 8 };
    g_autoptr(GString) keys = g_string_new(NULL);
    size_t n = 0;
    for (void *at = json_object_iter(record); at && n++ < MAX_KEYS_NAMED;
         at = json_object_iter_next(record, at))
        g_string_append_printf(keys, "%s%.40s", n > 1 ? ", " : "; its keys are ",
                               json_object_iter_key(at));
    return hp_fail(error, HP_ERROR_INPUT,
                   "expected an object with a list \"messages\", or another known layout%s",
                   keys->str);
}

/* ---- Tools ---- */

static json_t *read_tools(json_t *given, bool *is_padded, bool *has_built_in, GError **error)
{
    if (!json_is_array(given))
        return hp_tools_read(given, error);
    *is_padded = hp_tools_unpad(given);
    g_autoptr(json_t) functions = json_array();
    for (size_t i = 0; i < json_array_size(given); i++) {
        json_t *tool = json_array_get(given, i);
        const char *type = hp_json_get_string(tool, "type");
        json_object_del(tool, "cache_control");
        if (type && !g_str_equal(type, "function") && !json_object_get(tool, "name") &&
            !json_object_get(tool, "function"))
            *has_built_in = true;
        else
            json_array_append(functions, tool);
    }
    return hp_tools_read(functions, error);
}

json_t *hp_layouts_read_tools(json_t *tools, GError **error)
{
    bool ignored = false;
    return read_tools(tools, &ignored, &ignored, error);
}

static bool take_tools(HpReading *reading, json_t *record, const json_t *fallback, GError **error)
{
    HpLogEntry *entry = reading->entry;
    json_t *given = hp_reading_take_any(reading, record,
                                        HP_KEYS("tools", "functions", "gen_ai.tool.definitions"));
    bool has_built_in = false;
    entry->tools =
        read_tools(hp_reading_decode(reading, given), &reading->is_padded, &has_built_in, error);
    if (has_built_in)
        hp_log_entry_note(entry, "list a provider's built-in tool, which is left out");
    if (entry->tools && json_array_size(entry->tools) == 0)
        json_array_extend(entry->tools, (json_t *)fallback);
    return entry->tools;
}

/* ---- Messages ---- */

/* The messages in a response of OpenAI's chat or Responses API, or else the value itself. */
static json_t *unwrap_response(json_t *value)
{
    const json_t *choices = json_is_array(value) ? value : json_object_get(value, "choices");
    json_t *inner = json_object_get(json_array_get(choices, 0), "message");
    inner = inner ? inner : hp_json_get_given(value, "output");
    return inner && !hp_looks_like_message(value) ? inner : value;
}

/* A field is a list of messages, one message, or a text that stands for a message of `role`. */
static bool add_field(HpReading *reading, json_t *record, const char *key, const char *role,
                      json_t *messages, GError **error)
{
    json_t *value = hp_reading_take(reading, record, key);
    json_t *decoded = hp_reading_decode(reading, value);
    value = hp_looks_like_message(json_array_get(decoded, 0)) ? decoded : unwrap_response(value);
    g_autoptr(json_t) list = NULL;
    if (json_is_string(value) && role)
        list = json_pack("[{s:s, s:O}]", "role", role, "content", value);
    else if (json_is_array(value) || json_is_object(value))
        list = json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
    else
        return hp_fail(error, HP_ERROR_INPUT, "expected \"%s\": a list of messages%s", key,
                       role ? ", or a string" : "");
    /* OpenTelemetry has an output message for each of the model's choices. */
    if (g_str_equal(key, "gen_ai.output.messages") && json_array_size(list) > 1) {
        hp_log_entry_note(reading->entry, "have several choices, of which the first is read");
        while (json_array_size(list) > 1)
            json_array_remove(list, json_array_size(list) - 1);
    }
    if (hp_dialects_read(reading, list, messages, error))
        return true;
    if (!g_str_equal(key, "messages"))
        g_prefix_error(error, "in \"%s\", ", key);
    return false;
}

/* Alpaca's question is its "instruction" and "input", after a "history" of pairs of texts. */
static void join_instruction(HpReading *reading, json_t *record)
{
    const char *instruction = hp_json_get_string(record, "instruction");
    if (!instruction)
        return;
    const char *input = hp_json_get_string(record, "input");
    json_t *messages = json_array();
    const json_t *history = hp_reading_take(reading, record, "history");
    for (size_t i = 0; i < 2 * json_array_size(history); i++)
        json_array_append_new(
            messages, json_pack("{s:s, s:O*}", "role", i % 2 ? "assistant" : "user", "content",
                                json_array_get(json_array_get(history, i / 2), i % 2)));
    g_autofree char *question =
        g_strconcat(instruction, *instruction && input && *input ? "\n" : "", input, NULL);
    json_array_append_new(messages, hp_json_message_new("user", question));
    if (input)
        json_object_del(record, "input");
    json_object_set_new(record, "instruction", messages);
}

static bool add_context(HpReading *reading, json_t *record, const Layout *layout, json_t *messages,
                        GError **error)
{
    if (!layout->context)
        return true;
    if (g_str_equal(layout->context, "instruction"))
        join_instruction(reading, record);
    if (!add_field(reading, record, layout->context, layout->reply ? "user" : NULL, messages,
                   error))
        return false;
    bool is_prompt = layout->reply && !layout->trains_context && !layout->is_request;
    for (size_t i = 0; is_prompt && i < json_array_size(messages); i++)
        if (hp_message_is(json_array_get(messages, i), "assistant"))
            json_object_set_new(json_array_get(messages, i), "weight", json_real(0));
    return true;
}

/* A reply may be a whole conversation, which then has its question once more beside it. */
static bool repeats_context(const json_t *reply, const json_t *context, bool is_context_text)
{
    const json_t *first = json_array_get(reply, 0);
    return first && !hp_message_is(first, "assistant") &&
           (is_context_text || json_equal(first, json_array_get(context, 0)));
}

/* The system prompt, the context, and the reply under `key`, which may be NULL. */
static json_t *conversation_new(HpReading *reading, json_t *record, const char *key,
                                const char *system, const json_t *context, bool is_context_text,
                                GError **error)
{
    g_autoptr(json_t) reply = json_array(), whole = json_array();
    if (key && !add_field(reading, record, key, "assistant", reply, error))
        return NULL;
    if (!repeats_context(reply, context, is_context_text))
        json_array_extend(whole, (json_t *)context);
    json_array_extend(whole, reply);
    const json_t *first = json_array_get(whole, 0);
    if (first && *system &&
        !(hp_message_is(first, "system") && g_str_equal(hp_message_get_content(first), system)))
        json_array_insert_new(whole, 0, hp_json_message_new("system", system));
    return hp_messages_read(whole, error);
}

static char *take_system(HpReading *reading, json_t *record, GError **error)
{
    json_t *given =
        hp_reading_take_any(reading, record, HP_KEYS("system", "system_prompt", "instructions"));
    if (!given)
        given = hp_reading_decode(reading,
                                  hp_reading_take(reading, record, "gen_ai.system_instructions"));
    char *system = hp_content_dup(given, false, error);
    if (!system)
        g_prefix_error(error, "its system prompt ");
    return system;
}

static bool take_messages(HpReading *reading, json_t *record, const Layout *layout, GError **error)
{
    HpLogEntry *entry = reading->entry;
    bool is_text = !layout->context || json_is_string(json_object_get(record, layout->context));
    g_autofree char *system = take_system(reading, record, error);
    g_autoptr(json_t) context = json_array();
    if (!system || !add_context(reading, record, layout, context, error))
        return false;
    entry->messages =
        conversation_new(reading, record, layout->reply, system, context, is_text, error);
    if (!entry->messages || !layout->rejected)
        return entry->messages;
    entry->rejected =
        conversation_new(reading, record, layout->rejected, system, context, is_text, error);
    if (entry->rejected && !layout->context &&
        hp_message_is(json_array_get(entry->messages, 0), "assistant"))
        return hp_fail(error, HP_ERROR_INPUT,
                       "expected \"prompt\": a list of messages, or a string");
    return entry->rejected;
}

/* ms-swift's "rejected_response" stands for all that follows the user's last message. */
static void spell_out_rejected_response(HpReading *reading, json_t *record)
{
    const json_t *messages = json_object_get(record, "messages");
    json_t *response = messages ? hp_reading_take(reading, record, "rejected_response") : NULL;
    if (!response)
        return;
    json_t *rejected = json_deep_copy(messages);
    for (size_t n = json_array_size(rejected);
         n > 0 && !hp_message_is(json_array_get(rejected, n - 1), "user"); n--)
        json_array_remove(rejected, n - 1);
    if (json_array_extend(rejected, response) != 0)
        json_array_append_new(rejected,
                              json_pack("{s:s, s:O}", "role", "assistant", "content", response));
    json_object_set_new(record, "rejected_messages", rejected);
}

/* ---- The task and its outcome ---- */

static void take_task(HpReading *reading, json_t *record, bool is_replayed)
{
    HpLogEntry *entry = reading->entry;
    /* Beside an id, "task" is mostly a text or a category. Only an environment takes it for the id.
     */
    const char *const keys[] = {is_replayed ? "task" : "task_id", "task_id", "instance_id", "task"};
    for (size_t i = 0; !entry->task && i < G_N_ELEMENTS(keys); i++) {
        const json_t *task = json_object_get(record, keys[i]);
        if (json_is_integer(task) || hp_json_get_big_integer(task))
            entry->task = hp_json_spaced_dup(task);
        else if (json_is_real(task)) /* as pandas writes ids, once one of them is missing */
            entry->task = g_strdup_printf("%.17g", json_real_value(task));
        else
            entry->task = g_strdup(json_string_value(task));
        if (entry->task)
            json_object_del(record, keys[i]);
    }
    entry->seed = json_incref(hp_reading_take(reading, record, "seed"));
}

/* A number or a truth value, which a spreadsheet may have turned into text. NAN for anything else.
 */
static double number_of(const json_t *value)
{
    g_autofree char *text =
        json_is_string(value) ? g_ascii_strdown(json_string_value(value), -1) : NULL;
    g_autoptr(json_t) parsed =
        text ? hp_json_parse_with(text, strlen(text), HP_JSON_ANY, NULL) : NULL;
    value = parsed ? parsed : value;
    return json_is_number(value) || json_is_boolean(value)
               ? json_number_value(value) + json_is_true(value)
               : NAN;
}

static bool take_outcome(HpReading *reading, json_t *record, GError **error)
{
    HpLogEntry *entry = reading->entry;
    entry->is_unscored = json_object_get(record, "reward") || json_object_get(record, "success") ||
                         json_object_get(record, "resolved");
    const json_t *reward = hp_reading_take(reading, record, "reward");
    const json_t *success = hp_reading_take_any(reading, record, HP_KEYS("success", "resolved"));
    /* KTO's data says so whether a reply is good. Any other label is some class. */
    if (!success && json_is_boolean(json_object_get(record, "label")))
        success = hp_reading_take(reading, record, "label");
    entry->reward = number_of(reward);
    entry->success = number_of(success);
    entry->is_unscored &= !reward && !success;
    if (reward && isnan(entry->reward))
        return hp_fail(error, HP_ERROR_INPUT, "its \"reward\" is not a number");
    return !success || entry->success == 0 || entry->success == 1 ||
           hp_fail(error, HP_ERROR_INPUT, "its \"success\" is neither true nor false");
}

/* ---- A record ---- */

static bool read_object(HpReading *reading, json_t *record, const HpLogOptions *options,
                        GError **error)
{
    /* A span has its messages among its attributes, and a logged request in its body. */
    static const char *const wrappers[] = {"attributes", "request", "body"};
    for (size_t i = 0; i < G_N_ELEMENTS(wrappers) && !find_layout(record, false); i++)
        hp_reading_flatten(reading, record, wrappers[i]);
    json_t *input = json_object_get(record, "input");
    if (json_object_get(input, "messages")) {
        hp_reading_flatten(reading, record, "input");
        json_object_set(record, "input", hp_reading_take(reading, record, "messages"));
    }
    if (options->wants_pairs)
        spell_out_rejected_response(reading, record);
    const Layout *layout = find_layout(record, options->wants_pairs);
    if (!layout)
        return refuse_layout(record, error);
    if (!hp_json_is_empty(
            hp_reading_take_any(reading, record, HP_KEYS("images", "videos", "audios"))))
        return hp_fail(error, HP_ERROR_INPUT,
                       "it has images, video or sound, and only text is read");
    reading->entry->is_request = layout->is_request;
    take_task(reading, record, options->is_replayed);
    if (!take_outcome(reading, record, error) ||
        !take_tools(reading, record, options->tools, error) ||
        !take_messages(reading, record, layout, error))
        return false;
    hp_reading_note_rest(reading, record);
    return true;
}

bool hp_layouts_read(json_t *record, const HpLogOptions *options, HpLogEntry *entry, GError **error)
{
    entry->remarks = json_object();
    entry->unread = json_object();
    g_autoptr(json_t) taken = json_array();
    HpReading reading = {entry, taken, .is_plain_text = options->is_plain_text};
    g_autoptr(json_t) object =
        json_is_array(record) ? json_pack("{s:O}", "messages", record) : json_incref(record);
    return read_object(&reading, object, options, error);
}
