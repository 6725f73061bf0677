#include "cli/help.h"

#include "cli/command.h"

enum { WIDTH = 100, NAME_WIDTH = 28 };

char *hp_flag_usage_dup(const HpFlag *flag)
{
    return g_strconcat("--", flag->name, flag->value ? " " : NULL, flag->value, NULL);
}

char *hp_usage_dup(const HpCommand *command)
{
    GString *text = g_string_new(NULL);
    g_autofree char *operands = hp_command_operands_dup(command);
    g_string_printf(text, command->operand_optional ? "hairpin %s [%s]" : "hairpin %s %s",
                    command->name, operands);
    g_string_append(text, command->keys ? " [key=value ...] [options]" : " [options]");
    return g_string_free(text, FALSE);
}

bool hp_recipe_key_starts_group(size_t index)
{
    return index == 0 || hp_recipe_key_at(index - 1)->group != hp_recipe_key_at(index)->group;
}

void hp_append_key_groups(GString *text, const HpCommand *command, const char *opening,
                          const char *separator, const char *closing)
{
    const char *before = opening;
    for (unsigned group = 1; group < HP_KEYS_ALL; group <<= 1) {
        if (command->keys & group) {
            g_string_append_printf(text, "%s%s", before, hp_key_group_title(group));
            before = separator;
        }
    }
    if (command->keys)
        g_string_append(text, closing);
}

/* ---- --help ---- */

/* A name, and beside it words that are wrapped to the width. */
static void append_row(GString *text, const char *name, const char *description)
{
    g_auto(GStrv) words = g_strsplit(description, " ", -1);
    size_t line_start = text->len;
    g_string_append_printf(text, "  %-*s", NAME_WIDTH, name);
    for (char **word = words; *word; word++) {
        if (text->len - line_start + 1 + strlen(*word) > WIDTH) {
            line_start = text->len + 1;
            g_string_append_printf(text, "\n  %*s", NAME_WIDTH, "");
        }
        g_string_append_printf(text, " %s", *word);
    }
    g_string_append_c(text, '\n');
}

static void append_keys(GString *text, unsigned groups)
{
    for (size_t i = 0; hp_recipe_key_at(i); i++) {
        const HpRecipeKey *row = hp_recipe_key_at(i);
        if (!(row->group & groups))
            continue;
        if (hp_recipe_key_starts_group(i))
            g_string_append_printf(text, "\n%s%s:\n", hp_key_group_title(row->group),
                                   row->group == HP_KEYS_STAGE ? ", as stages.N.key" : "");
        g_autofree char *name = g_strconcat(row->key.name, "=", row->key.default_text, NULL);
        g_autofree char *meaning = hp_recipe_key_meaning_dup(row),
                        *values = hp_key_values_dup(&row->key);
        g_autofree char *description = hp_key_choice(&row->key, 0)
                                           ? g_strdup_printf("%s (%s)", meaning, values)
                                           : g_strdup(meaning);
        append_row(text, name, description);
    }
}

char *hp_help_dup(const HpCommand *command)
{
    GString *text = g_string_new(NULL);
    if (!command) {
        g_string_append(text, "hairpin trains an open language model into a better multi-turn "
                              "agent.\n\nUsage: hairpin COMMAND ...\n\n");
        for (size_t i = 0; (command = hp_command_at(i)); i++) {
            g_autofree char *operands = hp_command_operands_dup(command);
            g_autofree char *name = g_strjoin(" ", command->name, operands, NULL);
            append_row(text, name, command->summary);
        }
        append_row(text, "COMMAND --help", "List a command's options and keys.");
        append_row(text, "--reference", "Print all of that as Markdown.");
        append_row(text, "--man", "Print it as a man page.");
        append_row(text, "--version", "Print the version.");
        g_string_append(text, "\nTo begin: hairpin train quickstart\n");
        return g_string_free(text, FALSE);
    }
    g_autofree char *usage = hp_usage_dup(command);
    g_string_printf(text, "Usage: %s\n\n%s\n\n", usage, command->summary);
    for (const HpFlag *flag = command->flags; flag && flag->name; flag++) {
        g_autofree char *name = hp_flag_usage_dup(flag);
        append_row(text, name, flag->help);
    }
    append_row(text, "--json", "print the result as JSON");
    append_keys(text, command->keys);
    return g_string_free(text, FALSE);
}

/* ---- The reference page ---- */

static void append_command_section(GString *text, const HpCommand *command)
{
    g_autofree char *usage = hp_usage_dup(command);
    g_string_append_printf(text, "\n### %s\n\n`%s`\n\n%s\n%s", command->name, usage,
                           command->summary, command->flags ? "\n" : "");
    for (const HpFlag *flag = command->flags; flag && flag->name; flag++) {
        g_autofree char *name = hp_flag_usage_dup(flag);
        g_string_append_printf(text, "- `%s`: %s\n", name, flag->help);
    }
    hp_append_key_groups(text, command, "\nIt takes the keys under *", "*, *", "*.\n");
}

char *hp_reference_dup(void)
{
    GString *text = g_string_new(
        "# Reference\n\n"
        "This page is the output of `hairpin --reference`. [runs.md](runs.md) explains metrics, "
        "runs and the JSON.\n\n"
        "## Commands\n\n"
        "Every command takes `--json` and `--help`. Results go to standard output, and progress to "
        "standard error.\nThe exit status is 0 when done, 1 on a failure and 2 for a wrong command "
        "line or recipe.\n`RUN` is a run's folder, and names the weights that validation accepted. "
        "Except in `resume` it may be `RUN@STAGE`,\nwhere `STAGE` counts from 0 or is `start`, "
        "`last` or `best`.\n");
    for (size_t i = 0; hp_command_at(i); i++)
        append_command_section(text, hp_command_at(i));
    g_string_append(
        text, "\n## Keys\n\nA recipe needs `model` (or `from`), and `env` or `logs`. Any `stages` "
              "each need a `method`.\nOn the command line, a stage's key is "
              "written as in `stages.1.steps=5`.\n");
    for (size_t i = 0; hp_recipe_key_at(i); i++) {
        const HpRecipeKey *row = hp_recipe_key_at(i);
        if (hp_recipe_key_starts_group(i))
            g_string_append_printf(text,
                                   "\n### %s\n\n| Key | Default | Values | Meaning |\n"
                                   "| --- | --- | --- | --- |\n",
                                   hp_key_group_title(row->group));
        g_autofree char *meaning = hp_recipe_key_meaning_dup(row),
                        *values = hp_key_values_dup(&row->key);
        g_string_append_printf(text, "| `%s` | %s | %s | %s |\n", row->key.name,
                               row->key.default_text ? row->key.default_text : "",
                               values ? values : "text", meaning);
    }
    return g_string_free(text, FALSE);
}
