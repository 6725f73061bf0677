/* Completion for shells, from the tables of commands and options. */
#include "cli/help.h"

#include "cli/command.h"
#include "env/registry.h"
#include "recipe/keys.h"
#include "recipe/shipped.h"

typedef struct {
    const char *word;
    GString *lines;
} Offers;

static void offer(Offers *offers, const char *head, const char *tail)
{
    g_autofree char *text = g_strconcat(head, tail, NULL);
    if (g_str_has_prefix(text, offers->word))
        g_string_append_printf(offers->lines, "%s\n", text);
}

static void offer_paths(Offers *offers)
{
    g_string_append_c(offers->lines, '\n');
}

static void offer_environments(Offers *offers, const char *head)
{
    for (size_t i = 0; hp_env_ops_at(i); i++) {
        const HpEnvOps *ops = hp_env_ops_at(i);
        bool needs_argument = ops->usage[strlen(ops->name)] == ':';
        g_autofree char *name = g_strconcat(ops->name, needs_argument ? ":" : "", NULL);
        offer(offers, head, name);
    }
}

/* `kinds` is what the help calls the value: "RECIPE|ENV", or literal words as in "bf16|fp32". */
static void offer_kinds(Offers *offers, const char *head, const char *kinds)
{
    g_auto(GStrv) each = g_strsplit(kinds, "|", -1);
    bool may_be_path = false;
    for (char **kind = each; *kind; kind++) {
        g_auto(GStrv) recipes = g_str_equal(*kind, "RECIPE") ? hp_shipped_list() : NULL;
        for (char **recipe = recipes; recipe && *recipe; recipe++)
            offer(offers, head, *recipe);
        if (g_ascii_islower(**kind))
            offer(offers, head, *kind);
        else if (g_str_equal(*kind, "ENV"))
            offer_environments(offers, head);
        else
            may_be_path |= !g_str_equal(*kind, "N");
    }
    /* As after "alfworld:". */
    if (may_be_path || strchr(offers->word, ':'))
        offer_paths(offers);
}

static void offer_values(Offers *offers, const char *head, const HpRecipeKey *row)
{
    for (size_t i = 0; hp_key_choice(&row->key, i); i++)
        offer(offers, head, hp_key_choice(&row->key, i));
    if (row->key.type == HP_KEY_SWITCH)
        offer_kinds(offers, head, "true|false");
    if (row->key.type >= HP_KEY_TEXT && !hp_key_choice(&row->key, 0))
        offer_kinds(offers, head, row->key.type == HP_KEY_ENV ? "ENV" : "PATH");
}

static void offer_keys(Offers *offers, unsigned groups)
{
    bool in_stage = g_regex_match_simple("^stages\\.[0-9]+\\.", offers->word, 0, 0);
    size_t n_chars =
        in_stage ? strchr(offers->word + strlen("stages."), '.') + 1 - offers->word : 0;
    g_autofree char *stage = g_strndup(offers->word, n_chars);
    if (!in_stage && (groups & HP_KEYS_STAGE))
        offer(offers, "stages.", "");
    for (size_t i = 0; hp_recipe_key_at(i); i++) {
        const HpRecipeKey *row = hp_recipe_key_at(i);
        if (!(row->group & groups) || in_stage != (row->group == HP_KEYS_STAGE))
            continue;
        g_autofree char *head = g_strconcat(stage, row->key.name, "=", NULL);
        if (g_str_has_prefix(offers->word, head))
            offer_values(offers, head, row);
        else
            offer(offers, head, "");
    }
}

static void offer_flags(Offers *offers, const HpCommand *command)
{
    for (const HpFlag *flag = command->flags; flag && flag->name; flag++) {
        g_autofree char *head = g_strconcat("--", flag->name, "=", NULL);
        if (flag->value && g_str_has_prefix(offers->word, head))
            offer_kinds(offers, head, flag->value);
        else
            offer(offers, "--", flag->name);
    }
    offer(offers, "--", "json");
    offer(offers, "--", "help");
}

/* What the word after this one is, if this is a flag that takes a value. */
static const char *value_after(const HpCommand *command, const char *word)
{
    for (const HpFlag *flag = command->flags; flag && flag->name; flag++)
        if (g_str_has_prefix(word, "--") && g_str_equal(word + 2, flag->name))
            return flag->value;
    return NULL;
}

static void offer_arguments(Offers *offers, const HpCommand *command, char **words)
{
    const char *value = NULL;
    bool has_operand = false;
    for (; words[1]; words++) {
        has_operand |= !value && **words != '-';
        value = value_after(command, *words);
    }
    if (value)
        offer_kinds(offers, "", value);
    else if (*offers->word == '-')
        offer_flags(offers, command);
    else if (!has_operand || command->many_operands)
        offer_kinds(offers, "", command->operand);
    else
        offer_keys(offers, command->keys);
}

char *hp_completions_dup(char **words)
{
    size_t n_words = g_strv_length(words);
    Offers offers = {n_words ? words[n_words - 1] : "", g_string_new(NULL)};
    for (size_t i = 0; hp_command_at(i); i++) {
        if (n_words <= 1)
            offer(&offers, hp_command_at(i)->name, "");
        else if (g_str_equal(*words, hp_command_at(i)->name))
            offer_arguments(&offers, hp_command_at(i), words + 1);
    }
    if (n_words <= 1 && *offers.word == '-') {
        offer(&offers, "--", "help");
        offer(&offers, "--", "man");
        offer(&offers, "--", "reference");
        offer(&offers, "--", "version");
    }
    return g_string_free(offers.lines, FALSE);
}
