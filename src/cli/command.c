#include "cli/command.h"

#include "base/invisible.h"
#include "base/spelling.h"
#include "recipe/public.h"

#include <errno.h>
#include <stdio.h>

char *hp_command_operands_dup(const HpCommand *command)
{
    return g_strconcat(command->operand, command->many_operands ? "..." : NULL, NULL);
}

static const HpFlag *find_flag(const HpCommand *command, const char *name, GError **error)
{
    HpSpelling spelling = {.word = name};
    hp_spelling_offer(&spelling, "json");
    for (const HpFlag *flag = command->flags; flag && flag->name; flag++) {
        if (g_str_equal(flag->name, name))
            return flag;
        hp_spelling_offer(&spelling, flag->name);
    }
    g_autofree char *hint = hp_spelling_hint_dup(&spelling, "--");
    g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "%s has no option --%s%s", command->name, name,
                hint);
    return NULL;
}

/* Reads `--name`, `--name=VALUE` or `--name VALUE`, and leaves *words on the last word it used. */
static bool read_flag(HpArguments *arguments, const HpCommand *command, char ***words,
                      GError **error)
{
    const char *word = **words + strspn(**words, "-"), *equals = strchr(word, '=');
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    const HpFlag *flag = find_flag(command, name, error);
    if (!flag)
        return false;
    if (!flag->value && equals)
        return hp_fail(error, HP_ERROR_USAGE, "--%s takes no value", name);
    const char *value = !flag->value ? "true" : equals ? equals + 1 : *++*words;
    if (!value || !*value || g_str_has_prefix(value, "--"))
        return hp_fail(error, HP_ERROR_USAGE, "--%s needs a value", name);
    return g_hash_table_insert(arguments->flags, (char *)flag->name, (char *)value) ||
           hp_fail(error, HP_ERROR_USAGE, "--%s is given twice", name);
}

/* Where an operand may be left out, a word like key=value is one only if it is a path. */
static bool is_operand(const HpCommand *command, size_t n_before, const char *word)
{
    if (n_before > 0 && !command->many_operands)
        return false;
    bool is_needed = n_before == 0 && !command->operand_optional;
    return is_needed || !command->keys || !strchr(word, '=') ||
           g_file_test(word, G_FILE_TEST_EXISTS);
}

bool hp_arguments_parse(HpArguments *arguments, const HpCommand *command, char **words,
                        GError **error)
{
    *arguments = (HpArguments){.operands = g_new0(char *, g_strv_length(words) + 1),
                               .overrides = g_new0(char *, g_strv_length(words) + 1),
                               .flags = g_hash_table_new(g_str_hash, g_str_equal)};
    for (size_t n_operands = 0, n_overrides = 0; *words; words++) {
        if (g_str_equal(*words, "--help") || g_str_equal(*words, "-h")) {
            arguments->help = true;
            return true;
        }
        if (g_str_equal(*words, "--json")) {
            arguments->json = true;
        } else if (**words == '-') {
            if (!read_flag(arguments, command, &words, error))
                return false;
        } else if (is_operand(command, n_operands, *words)) {
            arguments->operands[n_operands++] = *words;
            arguments->operand = arguments->operands[0];
        } else if (command->keys && strchr(*words, '=')) {
            arguments->overrides[n_overrides++] = *words;
        } else {
            return hp_fail(error, HP_ERROR_USAGE, "%s takes one %s, so \"%s\" is one too many",
                           command->name, command->operand, *words);
        }
    }
    return arguments->operand || command->operand_optional ||
           hp_fail(error, HP_ERROR_USAGE, "%s needs %s; see hairpin %s --help", command->name,
                   command->operand, command->name);
}

void hp_arguments_clear(HpArguments *arguments)
{
    g_clear_pointer(&arguments->operands, g_free);
    g_clear_pointer(&arguments->overrides, g_free);
    g_clear_pointer(&arguments->flags, g_hash_table_unref);
}

const char *hp_flag_text(const HpArguments *arguments, const char *name, const char *fallback)
{
    const char *text = g_hash_table_lookup(arguments->flags, name);
    return text ? text : fallback;
}

bool hp_flag_count(const HpArguments *arguments, const char *name, uint64_t min, uint64_t max,
                   uint64_t *value, GError **error)
{
    const char *text = hp_flag_text(arguments, name, NULL);
    return !text || g_ascii_string_to_unsigned(text, 10, min, max, value, NULL) ||
           hp_fail(error, HP_ERROR_USAGE,
                   "--%s must be a whole number from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT
                   ", not \"%s\"",
                   name, min, max, text);
}

void hp_print_json_take(json_t *value)
{
    g_autoptr(json_t) public = hp_public_json_new(value);
    g_autofree char *text = json_dumps(public, JSON_COMPACT | JSON_REAL_PRECISION(15));
    g_autofree char *escaped = hp_invisible_escape_json_dup(text);
    puts(escaped);
    json_decref(value);
}

bool hp_flush_results(GError **error)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           hp_fail(error, HP_ERROR_IO, "cannot write to standard output: %s", g_strerror(errno));
}
