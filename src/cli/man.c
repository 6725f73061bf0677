/* The man page, from the tables of commands and options. */

#include "cli/command.h"
#include "cli/help.h"

static const char HEAD[] =
    ".TH HAIRPIN 1 \"\" \"hairpin " HAIRPIN_VERSION "\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "hairpin \\- train an open language model into a better multi-turn agent\n"
    ".SH SYNOPSIS\n"
    ".B hairpin\n.I COMMAND OPERAND\n[key=value ...] [options]\n"
    ".SH DESCRIPTION\n"
    "A recipe names a model, an environment and stages of training.\n"
    "It is a YAML file, or the name of one that comes with hairpin, as in\n"
    ".BR \"hairpin train quickstart\" .\n"
    "Training makes a run: a folder of weights, episodes and results.\n"
    ".PP\n"
    "Every command takes\n.B \\-\\-json\nand\n.BR \\-\\-help .\n"
    "Results go to standard output, and progress to standard error.\n";

static const char TAIL[] =
    ".SH EXIT STATUS\n"
    "0 when done, 1 on a failure, and 2 for a wrong command line or recipe.\n"
    ".SH FILES\n"
    ".TP\n.I PREFIX/share/hairpin\n"
    "The recipes, the examples, and the manual, which starts at README.md.\n";

/* A line that roff prints as it stands, in bold or not. */
static void append_line(GString *page, bool is_bold, const char *text)
{
    g_string_append(page, is_bold ? "\\fB" : "\\&");
    for (; *text; text++) {
        const char *escape = *text == '\\'   ? "\\e"
                             : *text == '-'  ? "\\-"
                             : *text == '\'' ? "\\(aq"
                                             : NULL;
        g_string_append_len(page, escape ? escape : text, escape ? -1 : 1);
    }
    g_string_append(page, is_bold ? "\\fR\n" : "\n");
}

static void append_item(GString *page, const char *name, const char *meaning)
{
    g_string_append(page, ".TP\n");
    append_line(page, true, name);
    append_line(page, false, meaning);
}

static void append_command(GString *page, const HpCommand *command)
{
    g_autofree char *usage = hp_usage_dup(command);
    g_string_append(page, ".SS\n");
    append_line(page, true, usage);
    append_line(page, false, command->summary);
    hp_append_key_groups(page, command, "It takes the keys under: ", "; ", ".\n");
    for (const HpFlag *flag = command->flags; flag && flag->name; flag++) {
        g_autofree char *name = hp_flag_usage_dup(flag);
        append_item(page, name, flag->help);
    }
}

static void append_key(GString *page, const HpRecipeKey *row)
{
    g_autofree char *name = g_strconcat(row->key.name, "=", row->key.default_text, NULL);
    g_autofree char *meaning = hp_recipe_key_meaning_dup(row);
    g_autofree char *values = hp_key_values_dup(&row->key);
    append_item(page, name, meaning);
    g_autofree char *sentence = values ? g_strdup_printf("It is %s.", values) : NULL;
    if (sentence)
        append_line(page, false, sentence);
}

char *hp_man_page_dup(void)
{
    GString *page = g_string_new(HEAD);
    g_string_append(page, ".SH COMMANDS\n");
    for (size_t i = 0; hp_command_at(i); i++)
        append_command(page, hp_command_at(i));
    g_string_append(page, ".SH KEYS\nEach is shown with its default. On the command line, a "
                          "stage's key is written as in\n.BR stages.1.steps=5 .\n");
    for (size_t i = 0; hp_recipe_key_at(i); i++) {
        if (hp_recipe_key_starts_group(i))
            g_string_append_printf(page, ".SS %s\n",
                                   hp_key_group_title(hp_recipe_key_at(i)->group));
        append_key(page, hp_recipe_key_at(i));
    }
    return g_string_free(g_string_append(page, TAIL), FALSE);
}
