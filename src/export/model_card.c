#include "export/model_card.h"

#include "export/gguf.h"
#include "net/hosted/address.h"
#include "recipe/keys.h"
#include "recipe/public.h"
#include "run/evaluation.h"
#include "run/recipe_file.h"
#include "run/verdict.h"

/* ---- What may be published ---- */

/* A run stores folders as absolute paths, so a name of this form can't be a local path. */
static bool is_hub_name(const char *name)
{
    return name && g_regex_match_simple("^[A-Za-z0-9_][A-Za-z0-9_.-]*/[A-Za-z0-9_][A-Za-z0-9_.-]*$",
                                        name, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0);
}

static bool is_word(const char *text)
{
    return g_regex_match_simple("^[A-Za-z0-9_.+-]+$", text, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY,
                                0);
}

/* A card is read by anyone, so of what is public it keeps only words and hub names: no digest, no
 * name of a file or a host, and none of the user's own texts. */
static char *public_value_dup(const char *key, const char *value)
{
    const HpKey *known = hp_setting_find_key(key);
    if (!known)
        return g_strdup("<withheld>");
    g_autofree char *public = hp_public_setting_dup(key, value);
    if (known->type == HP_KEY_ENV) {
        int n_name = (int)strcspn(public, ":");
        bool is_whole = !hp_has_withheld(public) && !strchr(public, '/');
        return is_whole ? g_strdup(public) : g_strdup_printf("%.*s:<withheld>", n_name, public);
    }
    bool names_model = known->type == HP_KEY_MODEL || known->type == HP_KEY_TEACHER;
    if (names_model && hp_is_hosted(public))
        return g_strdup("<a hosted model>");
    bool is_private = known->type == HP_KEY_PROSE || known->type == HP_KEY_PATH;
    bool is_plain = is_word(public) || (names_model && is_hub_name(public));
    return g_strdup(is_plain && !is_private ? public : "<withheld>");
}

static json_t *public_settings_new(json_t *settings)
{
    static const char *const of_the_machine[] = {
        "device", "threads", "memory_mb", "live_episodes", "checkpoint_seconds", NULL};
    json_t *shown = json_object();
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at)) {
        const char *key = json_object_iter_key(at);
        const char *value = json_string_value(json_object_iter_value(at));
        if (!value || g_strv_contains(of_the_machine, key))
            continue;
        g_autofree char *public = public_value_dup(key, value);
        json_object_set_new(shown, key, json_string(public));
    }
    return shown;
}

/* ---- The card ---- */

typedef struct {
    GString *text;
    const json_t *summary, *settings; /* the public ones */
    const HpPosition *position;
} Card;

static const json_t *stage_of(const Card *card, int stage)
{
    return json_array_get(json_object_get(card->summary, "stages"), (size_t)stage);
}

static bool is_the_runs_choice(const Card *card)
{
    const json_t *weights = json_object_get(card->summary, "weights");
    return hp_json_get_number(weights, "stage") == card->position->stage &&
           (size_t)hp_json_get_number(weights, "step") == card->position->n_steps;
}

/* The totals of the exported weights in evaluation, if they have any. */
static const json_t *own_evaluation(const Card *card)
{
    if (is_the_runs_choice(card))
        return json_object_get(json_object_get(card->summary, "weights"), "evaluation");
    if (card->position->stage == HP_STAGE_START)
        return json_object_get(card->summary, "before");
    return card->position->finished
               ? json_object_get(stage_of(card, card->position->stage), "evaluation")
               : NULL;
}

static bool is_scored(const json_t *totals)
{
    return json_is_number(json_object_get(totals, "success"));
}

/* A JSON string is also one in YAML. */
static char *quoted_dup(const Card *card, const char *key)
{
    return json_dumps(json_object_get(card->settings, key), JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
}

static void add_front_matter(const Card *card, const char *library, bool is_adapter)
{
    g_string_append_printf(
        card->text,
        "---\nlibrary_name: %s\npipeline_tag: text-generation\ntags:\n- hairpin\n- agent\n",
        library);
    if (is_hub_name(hp_json_get_string(card->settings, "model"))) {
        g_autofree char *base = quoted_dup(card, "model");
        g_string_append_printf(card->text, "base_model: %s\nbase_model_relation: %s\n", base,
                               is_adapter ? "adapter" : "finetune");
    }
    if (is_scored(own_evaluation(card))) {
        const char *env = hp_json_get_string(card->settings, "env");
        int n = (int)strcspn(env, ":");
        g_autofree char *split = quoted_dup(card, "eval_split");
        g_string_append_printf(card->text,
                               "model-index:\n- name: %.*s-agent\n  results:\n"
                               "  - task: {type: text-generation}\n"
                               "    dataset: {type: %.*s, name: %.*s, split: %s}\n"
                               "    metrics:\n    - {type: success_rate, value: %.4f}\n",
                               n, env, n, env, n, env, split,
                               hp_json_get_number(own_evaluation(card), "success"));
    }
    g_string_append(card->text, "---\n\n");
}

static void add_origin(const Card *card, bool is_adapter)
{
    const char *model = hp_json_get_string(card->settings, "model");
    const char *env = hp_json_get_string(card->settings, "env");
    const HpPosition *position = card->position;
    g_string_append_printf(card->text, "# An agent trained with hairpin\n\nThis is %s ",
                           is_adapter ? "a LoRA adapter for" : "a fine-tune of");
    g_string_append_printf(card->text, is_hub_name(model) ? "`%s`" : "a local model", model);
    if (env)
        g_string_append_printf(card->text, ", made for the environment `%s`", env);
    if (position->stage == HP_STAGE_START)
        g_string_append(card->text, ". It holds the weights that the recipe below began with.");
    else
        g_string_append_printf(
            card->text, ". It holds the weights after step %zu of stage %d of the recipe below%s.",
            position->n_steps, position->stage,
            position->finished ? ", where that stage ended" : "");
    g_autofree char *choice = hp_weights_choice_dup(card->summary);
    g_string_append_printf(card->text, " %s%s",
                           is_the_runs_choice(card) ? "" : "They were asked for by name. ", choice);
    g_string_append_printf(card->text,
                           "\n\nhairpin %s began the run. Its digest of the base model is `%s`.\n",
                           hp_json_get_string(card->summary, "program_version"),
                           hp_json_get_string(card->summary, "model_identity"));
}

static void add_precision(const Card *card, bool is_adapter)
{
    const char *precision = hp_json_get_string(card->settings, "precision");
    if (hp_precision_named(precision, HP_PRECISION_BF16) == HP_PRECISION_BF16)
        return;
    g_string_append_printf(
        card->text,
        "\nThe adapter was trained and evaluated on the base model quantised to `%s`. %s the "
        "original weights, so its log-probs and its results may differ from the run's.\n",
        precision, is_adapter ? "Other programs apply it to" : "Here it is merged into");
}

static void add_row(GString *rows, const char *label, const char *split, const json_t *totals)
{
    if (is_scored(totals))
        g_string_append_printf(
            rows, "| %s | `%s` | %.0f | %.1f%% | %.1f to %.1f | %s |\n", label, split,
            hp_json_get_number(totals, "tasks") - hp_json_get_number(totals, "unjudged"),
            100 * hp_json_get_number(totals, "success"), hp_interval_percent(totals, 0),
            hp_interval_percent(totals, 1), hp_json_get_string(totals, "decoding"));
}

/* Up to the exported weights, and nothing of what the run did later. */
static char *rows_dup(const Card *card)
{
    GString *rows = g_string_new(NULL);
    const HpPosition *position = card->position;
    const char *split = hp_json_get_string(card->settings, "eval_split");
    for (int i = HP_STAGE_START; i < position->stage; i++) {
        g_autofree char *label =
            i == HP_STAGE_START ? g_strdup("Before training")
                                : g_strdup_printf("After stage %d, `%s`", i,
                                                  hp_json_get_string(stage_of(card, i), "method"));
        add_row(rows, label, split,
                i == HP_STAGE_START ? json_object_get(card->summary, "before")
                                    : json_object_get(stage_of(card, i), "evaluation"));
    }
    add_row(rows, "**These**", split, own_evaluation(card));
    const json_t *validations = json_object_get(stage_of(card, position->stage), "validations");
    for (size_t i = 0; i < json_array_size(validations); i++)
        if ((size_t)hp_json_get_number(json_array_get(validations, i), "step") == position->n_steps)
            add_row(rows, "**These**, during training", "validation",
                    json_array_get(validations, i));
    return g_string_free(rows, FALSE);
}

static void add_results(const Card *card)
{
    g_autofree char *rows = rows_dup(card);
    g_string_append(card->text, "\n## Results\n\n");
    if (!is_scored(own_evaluation(card)))
        g_string_append(card->text, "The run made no evaluation of these weights.\n\n");
    if (!*rows)
        return;
    const char *judge = hp_json_get_string(card->settings, "judge");
    g_string_append_printf(
        card->text,
        "| Weights | Split | Tasks | Success | 95%% interval | Decoding |\n"
        "| --- | --- | --- | --- | --- | --- |\n%s\n"
        "Each task was played once, in hairpin, before the export, and scored by %s. The intervals "
        "are Wilson's, "
        "and cover the choice of tasks, not the luck of training. Constrained decoding keeps to "
        "the "
        "allowed actions, so free generation may do worse.%s\n\n",
        rows, judge && !g_str_equal(judge, "none") ? "a model" : "the environment",
        strstr(rows, "during training")
            ? " Where weights were chosen by a figure from training, it flatters them."
            : "");
}

/* `usage` is a section of its own, or empty. */
static char *card_dup(const json_t *summary, const HpPosition *position, const char *library,
                      bool is_adapter, const char *usage)
{
    g_autoptr(json_t) settings = public_settings_new(json_object_get(summary, "settings"));
    Card card = {g_string_new(NULL), summary, settings, position};
    add_front_matter(&card, library, is_adapter);
    add_origin(&card, is_adapter);
    add_precision(&card, is_adapter);
    g_string_append(card.text, usage);
    add_results(&card);
    g_autofree char *recipe = hp_settings_yaml_dup(settings);
    g_string_append_printf(card.text,
                           "## Recipe\n\nPaths, addresses, commands and the texts given to "
                           "teachers are withheld.\n\n```yaml\n%s```\n",
                           recipe);
    return g_string_free(card.text, FALSE);
}

char *hp_model_card_dup(const json_t *summary, const HpPosition *position, bool is_adapter)
{
    return card_dup(summary, position, is_adapter ? "peft" : "transformers", is_adapter, "");
}

/* ---- Serving a GGUF export ---- */

/* vLLM's options for reading the model's calls; empty where it has no parser for them. */
static char *vllm_tools_dup(const HpChat *chat)
{
    /* How the name of a syntax starts, and the parser for it. */
    static const char *const parsers[][2] = {
        {"hermes", "hermes"},
        {"qwen3", "qwen3_coder"},
        {"nemotron", "qwen3_coder"},
        {"llama3", "llama3_json"},
        {"mistral", "mistral"},
        {"gemma4", "gemma4"},
        {"functiongemma", "functiongemma"},
    };
    const HpCallSyntax *syntax = hp_chat_get_syntax(chat);
    for (size_t i = 0; syntax && i < G_N_ELEMENTS(parsers); i++)
        if (g_str_has_prefix(hp_call_syntax_name(syntax), parsers[i][0]))
            return g_strconcat(" --enable-auto-tool-choice --tool-call-parser ", parsers[i][1],
                               NULL);
    return g_strdup("");
}

/* llama.cpp and Ollama set enable_thinking themselves, so the template's default doesn't reach
 * them.
 */
char *hp_gguf_card_dup(const json_t *summary, const HpPosition *position, const HpModel *model,
                       const HpGgufOptions *gguf)
{
    bool turns_off = hp_chat_get_template(model->chat)->has_switch && !gguf->thinks;
    size_t context_tokens = hp_gguf_context(gguf, model);
    g_autofree char *vllm_tools = vllm_tools_dup(model->chat);
    g_autofree char *usage = g_strdup_printf(
        "\n## Serving\n\nRun these in this folder. With llama.cpp:\n\n"
        "```sh\nllama-server --model " HP_GGUF_FILE " --jinja --ctx-size %zu%s\n```\n\n"
        "With Ollama:\n\n"
        "```sh\nollama create agent --file Modelfile\nollama run agent%s\n```\n\n"
        "With vLLM, whose support for GGUF is experimental and needs `vllm-gguf-plugin`:\n\n"
        "```sh\nvllm serve ./" HP_GGUF_FILE " --tokenizer . --max-model-len %zu%s\n```\n",
        context_tokens, turns_off ? " --reasoning off" : "", turns_off ? " --think=false" : "",
        context_tokens, vllm_tools);
    return card_dup(summary, position, "gguf", false, usage);
}
