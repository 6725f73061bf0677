/* Loads a template, finds out what it can do, and adds what it lacks. */
#include "chat/template.h"

#include "chat/conversation.h"
#include "chat/formats.h"
#include "chat/reasoning.h"
#include "chat/sample.h"
#include "chat/source.h"

#include <string.h>

/* The files of templates/. */
extern const char hp_jinja_tools[], hp_jinja_calls[], hp_jinja_system[], hp_jinja_thoughts[],
    hp_jinja_date[];

static bool shows(const HpTemplate *template, const char *script, const char *word)
{
    g_autofree char *rest = hp_sample_between_dup(template, script, word, NULL);
    return rest;
}

static bool render_alike(const HpTemplate *template, const char *script, const char *other_script)
{
    g_autofree char *one = hp_sample_render_dup(template, script, NULL);
    g_autofree char *other = hp_sample_render_dup(template, other_script, NULL);
    return g_strcmp0(one, other) == 0;
}

/* ---- Additions ---- */

static bool add_around(HpTemplate *template, const char *before, const char *after, GError **error)
{
    GString *source = g_string_new(before);
    hp_jinja_append(source, template->source);
    g_free(template->source);
    template->source = g_string_free(g_string_append(source, after), FALSE);
    template->is_unchanged = false;
    for (const char *at = before; *at; at++)
        template->n_lines_before += *at == '\n';
    hp_jinja_free(template->jinja);
    template->jinja = hp_jinja_compile(template->source, error);
    return template->jinja;
}

/* ---- The system message ---- */

/* What stands in the system message's place when there is none. */
static char *default_system_dup(const HpTemplate *template)
{
    g_autofree char *before = hp_sample_between_dup(template, "sq", NULL, HP_SAMPLE_SYSTEM);
    g_autofree char *after = hp_sample_between_dup(template, "sq", HP_SAMPLE_SYSTEM, NULL);
    g_autofree char *without = hp_sample_render_dup(template, "q", NULL);
    if (!before || !without || strlen(without) <= strlen(before) + strlen(after) ||
        !g_str_has_prefix(without, before) || !g_str_has_suffix(without, after))
        return NULL;
    return g_strndup(without + strlen(before), strlen(without) - strlen(before) - strlen(after));
}

static bool adapt_system(HpTemplate *template, GError **error)
{
    template->default_system = default_system_dup(template);
    return shows(template, "sq>", HP_SAMPLE_SYSTEM) ||
           add_around(template, hp_jinja_system, "", error);
}

/* ---- Tools ---- */

static bool accepts_long_ids(const HpTemplate *template)
{
    g_autoptr(json_t) messages = hp_sample_messages_new("qcr");
    json_t *call = json_array_get(json_object_get(json_array_get(messages, 1), "tool_calls"), 0);
    json_object_set_new(call, "id", json_string("call_of_another_length"));
    g_auto(HpMixedText) text = hp_mixed_text_new();
    return hp_template_render(template, (HpRendering){.messages = messages}, &text, NULL);
}

static bool adapt_tools(HpTemplate *template, GError **error)
{
    g_autofree char *unlinked = hp_sample_render_dup(template, "#qcr>", NULL);
    template->links_results = true;
    g_autofree char *linked = hp_sample_render_dup(template, "#qcr>", NULL);
    template->links_results = g_strcmp0(linked, unlinked) != 0;
    template->needs_short_ids = template->links_results && !accepts_long_ids(template);

    bool has_tools = shows(template, "#q>", HP_SAMPLE_PURPOSE);
    bool has_results = has_tools && linked && strstr(linked, HP_SAMPLE_RESULT);
    if (has_results && strstr(linked, HP_SAMPLE_VALUE))
        return true;
    g_autoptr(GString) before = g_string_new(NULL);
    if (!has_tools) {
        hp_jinja_declare(before, "hairpin_default_system", template->default_system);
        hp_jinja_declare(before, "hairpin_before_tools", HP_TOOLS_BEFORE);
        hp_jinja_declare(before, "hairpin_after_tools", HP_TOOLS_AFTER);
        g_string_append(before, hp_jinja_tools);
    }
    hp_jinja_declare_flag(before, "hairpin_wraps_results", !has_results);
    return add_around(template, g_string_append(before, hp_jinja_calls)->str, "", error);
}

/* ---- Reasoning ---- */

/* Some of Gemma's templates show reasoning only before a call. Its closing tag is then what the
 * call's own text doesn't account for. */
static char *close_before_call_dup(const HpTemplate *template, const char *prompt_end)
{
    g_autofree char *rest = hp_sample_between_dup(template, "+qu", HP_SAMPLE_THOUGHT, NULL);
    g_autofree char *turn = hp_sample_between_dup(template, "+qc", HP_SAMPLE_QUESTION, NULL);
    if (!rest || !turn || !g_str_has_prefix(turn, prompt_end))
        return NULL;
    return hp_text_between_dup(rest, NULL, turn + strlen(prompt_end));
}

/* From how the template shows the reasoning of a message. `prompt_end` follows the question. */
static bool read_shown_thought(HpTemplate *template, const char *prompt_end)
{
    const char *script = shows(template, "+qt", HP_SAMPLE_THOUGHT) ? "+qt" : "+qu";
    g_autofree char *before =
        hp_sample_between_dup(template, script, HP_SAMPLE_QUESTION, HP_SAMPLE_THOUGHT);
    if (!before || !g_str_has_prefix(before, prompt_end))
        return false;
    g_autofree char *close =
        g_str_equal(script, "+qt")
            ? hp_sample_between_dup(template, script, HP_SAMPLE_THOUGHT, HP_SAMPLE_ANSWER)
            : close_before_call_dup(template, prompt_end);
    if (!close || !close[strspn(close, " \t\r\n")])
        return false;
    template->thought =
        (HpThoughtTags){g_strdup(before + strlen(prompt_end)), g_steal_pointer(&close)};
    return true;
}

/* From the prompt alone, which may open a thought, or turn thinking off with an empty one. */
static HpThoughtTags tags_of_prompt(const char *thinking_end, const char *answering_end)
{
    const char *empty =
        g_str_has_prefix(answering_end, thinking_end) ? answering_end + strlen(thinking_end) : "";
    const char *line_end = strchr(empty, '\n');
    g_autofree char *trimmed = g_strchomp(g_strdup(thinking_end));
    if (g_str_has_suffix(trimmed, HP_THINK_OPEN))
        return (HpThoughtTags){g_strdup(""), g_strdup("\n" HP_THINK_CLOSE "\n\n")};
    if (line_end && line_end > empty && line_end[strspn(line_end, " \t\r\n")])
        return (HpThoughtTags){g_strndup(empty, (gsize)(line_end + 1 - empty)),
                               g_strdup(line_end + 1)};
    return (HpThoughtTags){g_strdup(HP_THINK_OPEN "\n"), g_strdup("\n" HP_THINK_CLOSE "\n\n")};
}

static bool adapt_reasoning(HpTemplate *template, GError **error)
{
    static const char *const keys[] = {HP_REASONING, "thinking", "reasoning", NULL};
    g_autofree char *thinking_end =
        hp_sample_between_dup(template, "+q>", HP_SAMPLE_QUESTION, NULL);
    g_autofree char *answering_end =
        hp_sample_between_dup(template, "q>", HP_SAMPLE_QUESTION, NULL);
    if (!thinking_end || !answering_end)
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "it doesn't show a user's text in a prompt");
    const char *const *key = keys;
    while ((template->thought_key = *key) && !read_shown_thought(template, thinking_end))
        key++;
    if (!template->thought_key)
        template->thought = tags_of_prompt(thinking_end, answering_end);
    template->always_thinks = !*template->thought.open && g_str_equal(thinking_end, answering_end);
    template->has_switch = template->always_thinks || !render_alike(template, "+q>", "q>");
    if (!template->always_thinks)
        return true;
    g_autoptr(GString) before = g_string_new(NULL);
    hp_jinja_declare(before, "hairpin_thought_close", template->thought.close);
    return add_around(template, before->str,
                      "{{ hairpin_thought_close if add_generation_prompt and enable_thinking is "
                      "defined and not enable_thinking else '' }}",
                      error);
}

/* ---- Loading ---- */

HpTemplate *hp_template_new(const char *origin, const char *source, json_t *special_tokens,
                            GError **error)
{
    g_autoptr(HpTemplate) template = g_new(HpTemplate, 1);
    *template =
        (HpTemplate){g_path_get_basename(origin), g_strdup(source), hp_jinja_compile(source, error),
                     .is_unchanged = true, .special_tokens = json_incref(special_tokens)};
    if (!template->jinja) {
        g_prefix_error(error, "the chat template of %s, ", template->origin);
        return NULL;
    }
    g_autofree char *simplest = hp_sample_render_dup(template, "q>", error);
    if (!simplest)
        return NULL;
    /* Each addition goes before the earlier ones, so tools join the system message before that is
     * moved. */
    if (adapt_reasoning(template, error) && adapt_system(template, error) &&
        adapt_tools(template, error))
        return g_steal_pointer(&template);
    g_prefix_error(error, "the chat template of %s: ", template->origin);
    return NULL;
}

static HpTemplate *named_format_new(const char *name, const HpChatSource *source, GError **error)
{
    const HpChatFormat *format = NULL;
    for (size_t i = 0; (format = hp_chat_format_at(i)) && !g_str_equal(format->name, name);)
        i++;
    if (!format) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "there is no chat format \"%s\"", name);
        return NULL;
    }
    g_autoptr(HpTemplate) own =
        source->jinja ? hp_template_new(source->path, source->jinja, source->special_tokens, NULL)
                      : NULL;
    g_autofree char *jinja = hp_chat_format_jinja_dup(format, own ? own->default_system : NULL);
    g_autofree char *origin = g_strconcat("chat_format=", name, NULL);
    g_autoptr(json_t) tokens = json_pack("{s:s}", "bos_token", format->markup->begin);
    return hp_template_new(origin, jinja, tokens, error);
}

HpTemplate *hp_template_load(const char *folder, const char *format_name, GError **error)
{
    g_auto(HpChatSource) source = {0};
    if (!hp_chat_source_read(folder, &source, format_name ? NULL : error) && !format_name)
        return NULL;
    if (format_name)
        return named_format_new(format_name, &source, error);
    if (!source.jinja) {
        g_set_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED,
                    "%s has no chat_template, and there is no chat_template.jinja beside it: use "
                    "an instruction-tuned model, or set chat_format",
                    source.path);
        return NULL;
    }
    g_autoptr(GError) cause = NULL;
    HpTemplate *template =
        hp_template_new(source.path, source.jinja, source.special_tokens, &cause);
    if (!template) {
        g_set_error(error, cause->domain, cause->code, "%s: %s. Mend it, or set chat_format",
                    folder, cause->message);
        return NULL;
    }
    template->is_unchanged &= !source.is_joined;
    template->response_template = json_incref(source.response_template);
    return template;
}

void hp_template_free(HpTemplate *template)
{
    if (!template)
        return;
    g_free(template->origin);
    g_free(template->source);
    hp_jinja_free(template->jinja);
    json_decref(template->special_tokens);
    json_decref(template->response_template);
    g_free(template->default_system);
    g_free(template->thought.open);
    g_free(template->thought.close);
    g_free(template);
}

/* ---- Exports ---- */

char *hp_template_export_dup(const HpTemplate *template, bool thinking)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (!render_alike(template, "?q>", thinking ? "+q>" : "q>"))
        g_string_printf(text,
                        "{%%- set enable_thinking = enable_thinking if enable_thinking is defined "
                        "else %s %%}\n",
                        thinking ? "true" : "false");
    const char *source = template->source;
    if ((strstr(source, "strftime_now") || strstr(source, "date_string")) &&
        !strstr(source, hp_jinja_date))
        g_string_append(text, hp_jinja_date);
    if (thinking && !template->thought_key && !strstr(source, hp_jinja_thoughts))
        g_string_append(text, hp_jinja_thoughts);
    if (text->len == 0 && template->is_unchanged)
        return NULL;
    return g_strconcat(text->str, source, NULL);
}
