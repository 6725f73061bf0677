/* What a command is: a row that names its arguments, and the function that carries it out. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdint.h>

/* An option written `--name VALUE`. Every command also takes --json and --help. */
typedef struct {
    const char *name;  /* without the dashes */
    const char *value; /* what the help calls the value, such as "N"; NULL for a switch */
    const char *help;  /* one phrase, which names the default */
} HpFlag;

/* A command line, already checked against its command's row. */
typedef struct {
    const char *operand; /* the first; NULL if it is optional and was left out */
    GStrv operands;      /* all of them, in order; never NULL */
    GStrv overrides;     /* the `key=value` arguments, in order; never NULL */
    GHashTable *flags;   /* name -> value, for the flags that were given */
    bool json, help;
} HpArguments;

typedef struct {
    const char *name;
    const char *operand; /* what the help calls it, such as "RUN" */
    bool operand_optional;
    bool many_operands;  /* takes one or more, and the help adds "..." */
    unsigned keys;       /* the HpKeyGroup bits of the `key=value` arguments that it takes */
    bool uses_ranks;     /* shares its work among the ranks of an MPI job */
    const char *summary; /* one sentence */
    const HpFlag *flags; /* ends with a row of zeros; may be NULL */
    /* Prints results to standard output, where a failed write is caught afterwards, and progress to
     * standard error. The caller prints the error: HP_ERROR_USAGE exits with 2, any other with 1.
     */
    bool (*run)(const HpArguments *arguments, GError **error);
} HpCommand;

extern const HpCommand hp_command_train, hp_command_resume, hp_command_eval, hp_command_compare,
    hp_command_blame, hp_command_show, hp_command_report, hp_command_play, hp_command_check,
    hp_command_score, hp_command_export, hp_command_serve, hp_command_bench;

/* What the help calls the command's operands, such as "RUN" or "RUN...". */
char *hp_command_operands_dup(const HpCommand *command);

/* Reads the words that follow the command's name. `arguments` is to be cleared either way. */
bool hp_arguments_parse(HpArguments *arguments, const HpCommand *command, char **words,
                        GError **error);
void hp_arguments_clear(HpArguments *arguments);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpArguments, hp_arguments_clear)

/* The flag's value, or `fallback` if it wasn't given. */
const char *hp_flag_text(const HpArguments *arguments, const char *name, const char *fallback);
/* Leaves *value as it is if the flag wasn't given. */
bool hp_flag_count(const HpArguments *arguments, const char *name, uint64_t min, uint64_t max,
                   uint64_t *value, GError **error);

/* Prints the public form (recipe/public.h) of `value` as one line of JSON, and consumes it. */
void hp_print_json_take(json_t *value);
/* Fails if anything that was printed to standard output could not be written. */
bool hp_flush_results(GError **error);

/* The commands, by index; NULL past the last. */
const HpCommand *hp_command_at(size_t index);
