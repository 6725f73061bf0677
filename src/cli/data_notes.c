#include "cli/data_notes.h"

#include "cli/print.h"

json_t *hp_data_notes_new(const json_t *plan)
{
    json_t *sentences = json_array();
    const json_t *stages = json_object_get(plan, "stages");
    for (size_t i = 0; i < json_array_size(stages); i++) {
        const json_t *stage = json_array_get(stages, i);
        const json_t *notes = json_object_get(json_object_get(stage, "data"), "notes");
        for (size_t j = 0; j < json_array_size(notes); j++)
            json_array_append_new(sentences,
                                  json_sprintf("In the data of stage %zu, %s.", i,
                                               json_string_value(json_array_get(notes, j))));
    }
    return sentences;
}

void hp_print_data_notes(const json_t *plan)
{
    g_autoptr(json_t) sentences = hp_data_notes_new(plan);
    for (size_t i = 0; i < json_array_size(sentences); i++)
        hp_print_text(stdout, "", json_string_value(json_array_get(sentences, i)));
}
