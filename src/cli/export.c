/* hairpin export: a run in a format that other programs read. */
#include "export/export.h"
#include "cli/command.h"
#include "cli/print.h"
#include "recipe/keys.h"

#include <stdio.h>

static void print_result(json_t *result)
{
    hp_printf("Wrote %s\n", hp_json_get_string(result, "out"));
    for (void *at = json_object_iter(result); at; at = json_object_iter_next(result, at))
        if (json_is_number(json_object_iter_value(at)))
            printf("%s: %.6g\n", json_object_iter_key(at),
                   json_number_value(json_object_iter_value(at)));
}

static bool run_export(const HpArguments *arguments, GError **error)
{
    HpExportRequest request = {
        arguments->operand, arguments->overrides, hp_flag_text(arguments, "format", NULL),
        hp_flag_text(arguments, "out", NULL), hp_flag_text(arguments, "dtype", NULL)};
    g_autoptr(json_t) result = hp_export(&request, error);
    if (!result)
        return false;
    if (arguments->json)
        hp_print_json_take(g_steal_pointer(&result));
    else
        print_result(result);
    return true;
}

const HpCommand hp_command_export = {
    .name = "export",
    .operand = "RUN",
    .keys = HP_KEYS_BASE_MODEL,
    .summary = "Write a run's weights for transformers, PEFT or llama.cpp, or what it trained on.",
    .flags =
        (const HpFlag[]){
            {"format", HP_EXPORT_FORMATS,
             "a whole model, the adapter alone, a whole model for llama.cpp and Ollama, or JSON "
             "lines of good episodes, of preferences or of an evaluation's patches (required)"},
            {"out", "PATH", "where to write, which must be new (required)"},
            {"dtype", "bf16|fp32|q8_0",
             "the precision of a whole model; q8_0 is for gguf alone (default: bf16)"},
            {0}},
    .run = run_export,
};
