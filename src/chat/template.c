/* The table of chat formats, and which of them a model's Jinja template spells. Publishers reflow
 * and patch their templates, so a format is known by what its template says, not by a hash. */
#include "chat/template.h"

#include "base/json.h"
#include "chat/jinja.h"

#include <string.h>

enum { MAX_TEMPLATE_BYTES = 1 << 16 };

static const HpMarkup chatml = {"", "<|im_start|>", "\n", "<|im_end|>", "\n", .has_tools = true};
static const HpMarkup llama = {
    "<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>", "",
    .trims = true};

#define NEWLINE "(?:\\\\n|\\r?\\n)"
#define TRIM "\\|\\s*trim"
#define CHATML_TURN_END "<\\|im_end\\|>['\" +~]*" NEWLINE
#define QWEN_TOOLS "functions to assist with the user query.*<tool_response>"
#define NOT_CHATML "bos_token|eos_token|" TRIM
#define LLAMA_WORDS "<\\|(start_header|end_header|eot)_id\\|>"
#define DEFAULT_SYSTEM                                                                             \
    "<\\|im_start\\|>system" NEWLINE "(?!['\"{])((?:(?!['\"]\\s*[+~]|\\{\\{)[^<])+)<\\|im_end\\|>"

/* The first row that fits is taken. */
static const HpChatFormat formats[] = {
    {"qwen3", &chatml, .open_answer = "<think>\n\n</think>\n\n", .drops_thoughts = true,
     .needs = {QWEN_TOOLS, "last_query_index", "enable_thinking is false"}, .never = NOT_CHATML},
    {"qwen3-thinking", &chatml, .open_thinking = "<think>\n", .open_answer = "<think>\n",
     .drops_thoughts = true,
     .needs = {QWEN_TOOLS, "last_query_index", "assistant" NEWLINE "<think>" NEWLINE},
     .never = NOT_CHATML "|enable_thinking"},
    {"qwen3-instruct", &chatml, .drops_thoughts = true, .needs = {QWEN_TOOLS, "last_query_index"},
     .never = NOT_CHATML "|enable_thinking"},
    {"qwen2.5", &chatml, .needs = {QWEN_TOOLS, CHATML_TURN_END},
     .never = NOT_CHATML "|think>|vision_start"},
    {"chatml", &chatml, .needs = {"<\\|im_start\\|>", CHATML_TURN_END}, .never = NOT_CHATML,
     .words = "<\\|im_(start|end)\\|>"},
    /* Llama 3.2 would write today's date. A run must not depend on the day, so this is the date
     * that its template falls back on, and that 3.1 and 3.3 always write. */
    {"llama3.1", &llama,
     .preamble = "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n",
     .needs = {"bos_token.*<\\|start_header_id\\|>.*Cutting Knowledge Date: December 2023",
               "Today Date", TRIM},
     .never = "think>"},
    {"llama3-open", &llama, .always_opens = true,
     .needs = {"<\\|eot_id\\|>.*assistant<\\|end_header_id\\|>", "bos_token", TRIM},
     .never = "add_generation_prompt", .words = LLAMA_WORDS},
    {"llama3", &llama, .needs = {"<\\|eot_id\\|>", "bos_token", TRIM}, .words = LLAMA_WORDS},
};

const char *hp_chat_format_name(size_t index)
{
    return index < G_N_ELEMENTS(formats) ? formats[index].name : NULL;
}

static const HpChatFormat *format_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (g_str_equal(formats[i].name, name))
            return &formats[i];
    return NULL;
}

/* The text that a template prints as it stands or quotes in its tags, without code or comments. */
static char *literals_dup(const char *source)
{
    GString *text = g_string_new(NULL);
    bool in_tag = false;
    char quote = '\0';
    for (const char *at = source; *at; at++) {
        const char *comment_end = !in_tag && g_str_has_prefix(at, "{#") ? strstr(at, "#}") : NULL;
        if (comment_end) {
            at = comment_end + 1;
        } else if (!in_tag && at[0] == '{' && (at[1] == '{' || at[1] == '%')) {
            in_tag = true;
        } else if (!in_tag || (quote && *at != quote)) {
            g_string_append_c(text, *at);
        } else if (*at == '\'' || *at == '"') {
            quote = quote ? '\0' : *at;
        } else if (at[0] == '}' && (at[-1] == '}' || at[-1] == '%')) {
            in_tag = false;
        }
    }
    return g_string_free(text, FALSE);
}

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_DOTALL, 0);
}

static bool fits(const HpChatFormat *format, const char *source, const char *literals)
{
    for (size_t i = 0; i < G_N_ELEMENTS(format->needs) && format->needs[i]; i++)
        if (!matches(format->needs[i], source))
            return false;
    if (format->never && matches(format->never, source))
        return false;
    if (!format->words)
        return true;
    g_autofree char *only_words = g_strdup_printf(
        "^(%s|system|user|assistant|tool|role|content|\\\\n|\\s)*+$", format->words);
    return matches(only_words, literals);
}

/* With its escapes read. A last backslash, of which GLib would warn, is dropped. */
static char *unescaped_dup(const char *text)
{
    g_autofree char *padded = g_strconcat(text, "\001", NULL);
    g_autofree char *bytes = g_strcompress(padded);
    return g_utf8_make_valid(bytes, (gssize)strlen(bytes) - g_str_has_suffix(bytes, "\001"));
}

/* Fine-tunes of Qwen keep its turns, but may reword its tools or write calls another way. */
static const char *tools_after_in(const char *source)
{
    static const char *const marks[] = {
        (HP_TOOLS_BEFORE), "<tool_call>\n{\"name\": \"", "\", \"arguments\": ",
        "}\n</tool_call>", "\n<tool_response>\n",        "\n</tool_response>",
    };
    /* Some editions of Qwen2.5 double the braces. */
    static const char *const endings[] = {HP_TOOLS_AFTER, HP_TOOLS_AFTER_WITH("{{", "}}")};
    g_autofree char *text = unescaped_dup(source);
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (!strstr(text, marks[i]))
            return NULL;
    if (!matches("\\btool\\s*\\|\\s*tojson\\b", source) || matches("tojson\\s*\\(", source))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        const char *found = strstr(text, endings[i]);
        if (found && g_str_has_prefix(found + strlen(endings[i]), chatml.end_of_turn))
            return endings[i];
    }
    return NULL;
}

/* Leaves the format NULL if none fits. */
static void recognise(const char *source, HpTemplate *out)
{
    if (hp_jinja_read(source, &out->default_system)) {
        out->format = format_find("chatml");
        out->tools_after = HP_TOOLS_AFTER;
        return;
    }
    g_autoptr(GRegex) system_turn = g_regex_new(DEFAULT_SYSTEM, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (g_regex_match(system_turn, source, 0, &match)) {
        g_autofree char *escaped = g_match_info_fetch(match, 1);
        out->default_system = unescaped_dup(escaped);
    }
    g_autofree char *rest = g_regex_replace_literal(system_turn, source, -1, 0, "", 0, NULL);
    g_autofree char *literals = literals_dup(rest);
    for (size_t i = 0; !out->format && i < G_N_ELEMENTS(formats); i++)
        if (fits(&formats[i], source, literals))
            out->format = &formats[i];
    /* A template of bare words has no convention for tools, and so is given Qwen's. */
    if (out->format && out->format->markup->has_tools)
        out->tools_after = out->format->words ? HP_TOOLS_AFTER : tools_after_in(source);
}

/* "chat_template" is one template, or a list of named ones. */
static const char *default_template(const json_t *config)
{
    const json_t *value = json_object_get(config, "chat_template");
    for (size_t i = 0; i < json_array_size(value); i++)
        if (g_strcmp0(hp_json_get_string(json_array_get(value, i), "name"), "default") == 0)
            return hp_json_get_string(json_array_get(value, i), "template");
    return json_string_value(value);
}

static char *source_load(const char *path, GError **error)
{
    if (g_str_has_suffix(path, ".jinja")) {
        g_autofree char *bytes = NULL;
        gsize size = 0;
        if (!g_file_get_contents(path, &bytes, &size, error))
            return NULL;
        if (size > MAX_TEMPLATE_BYTES) /* it is unknown as it stands, and the rest takes long */
            return g_utf8_make_valid(bytes, -1);
        GString *text = g_string_new(bytes + (g_str_has_prefix(bytes, "\xef\xbb\xbf") ? 3 : 0));
        g_string_replace(text, "\r\n", "\n", 0); /* as Jinja does */
        g_autofree char *unix_text = g_string_free(text, FALSE);
        return g_utf8_make_valid(unix_text, -1);
    }
    /* model_max_length is often too big for an integer. */
    g_autoptr(json_t) config = hp_json_load(path, JSON_DECODE_INT_AS_REAL, error);
    const char *source = default_template(config);
    if (config && !source)
        g_set_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED,
                    "%s has no chat_template, and there is no chat_template.jinja beside it: use "
                    "an instruction-tuned model, or set chat_format",
                    path);
    return g_strdup(source);
}

static char *source_path_dup(const char *folder)
{
    g_autofree char *jinja = g_build_filename(folder, "chat_template.jinja", NULL);
    return g_file_test(jinja, G_FILE_TEST_EXISTS)
               ? g_steal_pointer(&jinja)
               : g_build_filename(folder, "tokenizer_config.json", NULL);
}

char *hp_template_source_dup(const char *folder)
{
    g_autofree char *path = source_path_dup(folder);
    return source_load(path, NULL);
}

static char *names_dup(void)
{
    GString *names = g_string_new(formats[0].name);
    for (size_t i = 1; i < G_N_ELEMENTS(formats); i++)
        g_string_append_printf(names, ", %s", formats[i].name);
    return g_string_free(names, FALSE);
}

static bool impose(const char *format_name, HpTemplate *out, GError **error)
{
    const HpChatFormat *format = format_find(format_name);
    if (!format)
        return hp_fail(error, HP_ERROR_USAGE, "there is no chat format \"%s\"", format_name);
    if (format == out->format && (out->tools_after || !format->markup->has_tools))
        return true;
    out->format = format;
    out->tools_after = format->markup->has_tools ? HP_TOOLS_AFTER : NULL;
    out->is_recognised = false;
    return true;
}

bool hp_template_read(const char *folder, const char *format_name, HpTemplate *out, GError **error)
{
    *out = (HpTemplate){.is_recognised = true};
    g_autofree char *path = source_path_dup(folder);
    g_autofree char *source = source_load(path, format_name ? NULL : error);
    if (source && strlen(source) <= MAX_TEMPLATE_BYTES)
        recognise(source, out);
    if (format_name)
        return impose(format_name, out, error);
    if (!source || out->format)
        return source;
    g_autofree char *start = g_strndup(source, 80);
    g_autofree char *shown = g_strescape(start, NULL);
    g_autofree char *names = names_dup();
    return hp_fail(error, HP_ERROR_UNSUPPORTED,
                   "%s: unknown chat template \"%s...\"; if it means one of the known formats, set "
                   "chat_format to that: %s",
                   path, shown, names);
}

void hp_template_clear(HpTemplate *template)
{
    g_clear_pointer(&template->default_system, g_free);
}
