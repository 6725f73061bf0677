/* Writes a Modelfile. Without a TEMPLATE in Go's text/template language, Ollama 0.24 guesses one
 * from the GGUF file's Jinja or else uses none. Jinja can't be translated, but where the model's
 * template behaves as a format of chat/formats.h does, this says that format in Go's language.
 * tests/server holds the two together.
 *
 * Each line of the template starts with "{{-", which removes the line break before it. */
#include "export/modelfile.h"

#include "chat/formats.h"
#include "chat/sample.h"

/* Ollama's `json` is compact and escapes <, > and &. The model was trained on Python's spelling,
 * so this copies such text a byte at a time, with a space after each separator. */
static const char define_spaced_json[] =
    "{{- define \"spaced_json\" }}\n"
    "{{- $json := . }}{{ $in_string := false }}{{ $skip := \"\" }}{{ $escaped := false }}\n"
    "{{- range $i := len $json }}\n"
    "  {{- $rest := slice $json $i }}{{ $byte := slice $rest 0 1 }}\n"
    "  {{- if $skip }}{{ $skip = slice $skip 1 }}\n"
    "  {{- else if $escaped }}{{ $byte }}{{ $escaped = false }}\n"
    "  {{- else if eq $byte `\\` }}\n"
    "    {{- $code := printf \"%.5s\" (slice $rest 1) }}\n"
    "    {{- if eq $code \"u003c\" }}<{{ $skip = $code }}\n"
    "    {{- else if eq $code \"u003e\" }}>{{ $skip = $code }}\n"
    "    {{- else if eq $code \"u0026\" }}&{{ $skip = $code }}\n"
    "    {{- else }}{{ $byte }}{{ $escaped = true }}{{ end }}\n"
    "  {{- else }}{{ $byte }}\n"
    "    {{- if eq $byte `\"` }}{{ $in_string = not $in_string }}\n"
    "    {{- else if and (not $in_string) (eq $byte \",\" \":\") }} {{ end }}\n"
    "  {{- end }}\n"
    "{{- end }}\n"
    "{{- end }}\n";

/* Templates have no subtraction, so $last is the length of all but one byte. */
static const char define_trimmed_text[] =
    "{{- define \"text\" }}\n"
    "{{- if . }}{{ $last := len (slice . 1) }}\n"
    "  {{- if eq (slice . 0 1) \" \" \"\\t\" \"\\r\" \"\\n\" }}\n"
    "    {{- template \"text\" slice . 1 }}\n"
    "  {{- else if eq (slice . $last) \" \" \"\\t\" \"\\r\" \"\\n\" }}\n"
    "    {{- template \"text\" slice . 0 $last }}\n"
    "  {{- else }}{{ . }}{{ end }}\n"
    "{{- end }}\n"
    "{{- end }}\n";

static const char define_plain_text[] = "{{- define \"text\" }}{{ . }}{{ end }}\n";

static const char choose_system[] =
    "{{- $turns := .Messages }}\n"
    "{{- if and $turns (eq (index $turns 0).Role \"system\") }}\n"
    "  {{- $has_system = true }}{{ $system = (index $turns 0).Content }}\n"
    "  {{- $turns = slice $turns 1 }}\n"
    "{{- end }}\n";

static const char system_turn[] =
    "  {{- $role_open }}system{{ $role_close }}{{ $preamble }}{{ template \"text\" $system }}\n";

static const char tool_list[] =
    "  {{- if .Tools }}\n"
    "    {{- if $has_system }}{{ \"\\n\\n\" }}{{ end }}{{ $before_tools }}\n"
    "    {{- range .Tools }}{{ \"\\n\" }}{{ template \"spaced_json\" json . }}{{ end }}\n"
    "    {{- $after_tools }}\n"
    "  {{- end }}\n";

/* Tool results in a row share one user's turn. */
static const char turn_start[] =
    "  {{- $turn_end }}\n"
    "{{- end }}\n"
    "{{- $last_question := -1 }}\n"
    "{{- range $i, $turn := $turns }}\n"
    "  {{- if eq .Role \"user\" }}{{ $last_question = $i }}{{ end }}\n"
    "{{- end }}\n"
    "{{- $previous_role := \"\" }}\n"
    "{{- range $i, $turn := $turns }}\n"
    "  {{- if and (eq .Role \"tool\") (eq $previous_role \"tool\") }}{{ \"\\n\" }}\n"
    "  {{- else }}\n"
    "    {{- if $previous_role }}{{ $turn_end }}{{ end }}{{ $role_open }}\n"
    "    {{- if eq .Role \"tool\" }}user{{ else }}{{ .Role }}{{ end }}{{ $role_close }}\n"
    "  {{- end }}\n"
    "  {{- $previous_role = .Role }}\n";

/* The text around .Thinking also tells Ollama which tags to look for in a reply. */
static const char thought[] =
    "  {{- if and .Thinking (gt $i $last_question) }}<think>\n{{ .Thinking }}\n</think>\n\n"
    "{{ end }}\n";

static const char content[] =
    "  {{- if eq .Role \"tool\" }}<tool_response>\n{{ .Content }}\n</tool_response>\n"
    "  {{- else }}{{ template \"text\" .Content }}{{ end }}\n";

/* Ollama finds calls in a reply by the first text in the first `if` that names .ToolCalls. */
static const char tool_calls[] =
    "  {{- $calls := .ToolCalls }}{{ if and .Content $calls }}{{ \"\\n\" }}{{ end }}\n"
    "  {{- if .ToolCalls }}{{ range $j, $call := .ToolCalls }}<tool_call>\n"
    "{\"name\": \"{{ .Function.Name }}\", \"arguments\": "
    "{{ template \"spaced_json\" json .Function.Arguments }}}\n</tool_call>\n"
    "    {{- if gt (len (slice $calls $j)) 1 }}{{ \"\\n\" }}{{ end }}\n"
    "  {{- end }}{{ end }}\n";

/* By Ollama's convention, a last message of the assistant's is left open, to be continued. */
static const char reply_start[] = "{{- end }}\n"
                                  "{{- if ne $previous_role \"assistant\" }}\n"
                                  "  {{- if $previous_role }}{{ $turn_end }}{{ end }}\n"
                                  "  {{- $role_open }}assistant{{ $role_close }}{{ $reply_open }}\n"
                                  "{{- end }}";

/* Declares a variable of the template. NULL counts as empty. The string stays on one line and holds
 * no quotation mark, since a Modelfile has no way to escape the """ that ends a command. */
static void declare(GString *text, const char *name, const char *value)
{
    g_string_append_printf(text, "{{- $%s := \"", name);
    for (const char *at = value ? value : ""; *at; at++) {
        if (*at == '\n')
            g_string_append(text, "\\n");
        else if (g_ascii_isprint(*at) && *at != '"' && *at != '\\')
            g_string_append_c(text, *at);
        else
            g_string_append_printf(text, "\\x%02x", (unsigned char)*at);
    }
    g_string_append(text, "\" }}\n");
}

/* What the Go template is to do. */
typedef struct {
    const HpChatFormat *format; /* NULL if none fits */
    const char *default_system;
    char *after_tools; /* what follows the list of tools; NULL if it can't show them */
    bool thinks;
    char *reply_open; /* follows the assistant's header in a prompt */
} Layout;

static bool show_alike(const HpTemplate *one, const HpTemplate *other, const char *script,
                       const char *from, const char *to)
{
    g_autofree char *first = hp_sample_between_dup(one, script, from, to);
    g_autofree char *second = hp_sample_between_dup(other, script, from, to);
    return first && g_strcmp0(first, second) == 0;
}

/* Editions of Qwen's template word the end of the list of tools differently. */
static char *after_tools_dup(const HpTemplate *own, const HpTemplate *known, const char *turn_end)
{
    if (!show_alike(own, known, "#qcr>", NULL, "\n</tools>") ||
        !show_alike(own, known, "#qcrcrr>", HP_SAMPLE_QUESTION, NULL))
        return NULL;
    g_autofree char *rest = hp_sample_between_dup(own, "#q>", "\n</tools>", turn_end);
    return rest ? g_strconcat("\n</tools>", rest, NULL) : NULL;
}

static Layout find_layout(const HpTemplate *own, bool thinks)
{
    const HpChatFormat *format = NULL;
    for (size_t i = 0; (format = hp_chat_format_at(i)); i++) {
        g_autofree char *jinja = hp_chat_format_jinja_dup(format, own->default_system);
        g_autoptr(HpTemplate) known = hp_template_new(format->name, jinja, NULL, NULL);
        const char *script = thinks ? "+sqtf>" : "sqtf>";
        if (!known || !show_alike(own, known, script, NULL, NULL) ||
            !show_alike(own, known, thinks ? "+q>" : "q>", NULL, NULL))
            continue;
        g_autofree char *header = g_strconcat("assistant", format->markup->role_close, NULL);
        g_autofree char *end = hp_sample_between_dup(known, script, HP_SAMPLE_FOLLOW_UP, NULL);
        return (Layout){format, own->default_system,
                        after_tools_dup(own, known, format->markup->turn_end),
                        thinks && format->drops_thoughts, hp_text_between_dup(end, header, NULL)};
    }
    return (Layout){0};
}

static void add_variables(GString *text, const Layout *chat)
{
    const HpTurnMarkup *markup = chat->format->markup;
    declare(text, "role_open", markup->role_open);
    declare(text, "role_close", markup->role_close);
    declare(text, "turn_end", markup->turn_end);
    declare(text, "reply_open", chat->reply_open);
    declare(text, "preamble", chat->format->preamble);
    declare(text, "system", chat->default_system);
    g_string_append_printf(text, "{{- $has_system := %s }}\n",
                           chat->default_system ? "true" : "false");
    if (chat->after_tools) {
        declare(text, "before_tools", HP_TOOLS_BEFORE);
        declare(text, "after_tools", chat->after_tools);
    }
}

/* The BOS token is left to the tokenizer. Ollama offers tools and thinking if the template so much
 * as names them, so a format that lacks them gets none of those parts. */
static void add_template(GString *text, const Layout *chat)
{
    bool has_tools = chat->after_tools != NULL;
    const char *const parts[] = {
        chat->format->markup->trims ? define_trimmed_text : define_plain_text,
        has_tools ? define_spaced_json : "",
        choose_system,
        has_tools ? "{{- if or $has_system $preamble .Tools }}\n"
                  : "{{- if or $has_system $preamble }}\n",
        system_turn,
        has_tools ? tool_list : "",
        turn_start,
        chat->thinks ? thought : "",
        content,
        has_tools ? tool_calls : "",
        reply_start,
    };
    add_variables(text, chat);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        g_string_append(text, parts[i]);
}

char *hp_modelfile_dup(const HpModel *model, const HpGgufOptions *options)
{
    GString *text = g_string_new("FROM ./" HP_GGUF_FILE "\n\n");
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_printf(text,
                           "# Sample as hairpin does: from every token, with no penalty.\n"
                           "PARAMETER temperature %s\nPARAMETER top_k 0\nPARAMETER top_p 1\n"
                           "PARAMETER repeat_penalty 1\nPARAMETER num_ctx %zu\n\n",
                           g_ascii_formatd(number, sizeof number, "%g", options->temperature),
                           hp_gguf_context(options, model));
    Layout layout = find_layout(hp_chat_get_template(model->chat), options->thinks);
    if (layout.format) {
        add_template(g_string_append(text, "TEMPLATE \"\"\"\n"), &layout);
        g_string_append(text, "\"\"\"\n");
    } else {
        g_string_append(text,
                        "# hairpin has no Go template for this model. Ollama will choose one, "
                        "and its prompts\n# may differ from those of training.\n");
    }
    g_free(layout.after_tools);
    g_free(layout.reply_open);
    return g_string_free(text, FALSE);
}
