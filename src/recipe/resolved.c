#include "recipe/resolved.h"

json_t *hp_resolved_agent_new(const HpAgent *agent)
{
    const HpAgentSettings *settings = &agent->settings;
    return json_pack("{s:s, s:I, s:I}", "style", settings->style, "max_turns",
                     (json_int_t)settings->max_turns, "max_reply_tokens",
                     (json_int_t)settings->max_reply_tokens);
}

static const json_t *stage_row(const HpStore *store, size_t stage)
{
    return json_array_get(json_object_get(hp_store_get_plan(store), "stages"), stage);
}

static size_t resolve_count(const HpRecipe *recipe, const HpStore *store, const char *key,
                            size_t value)
{
    const HpEntry *entry = hp_entries_find(recipe->entries, key);
    bool is_overridden = entry && !g_str_equal(entry->place, hp_store_get_folder(store));
    if (value > 0 || is_overridden)
        return value;
    json_int_t used =
        json_integer_value(json_object_get(json_object_get(stage_row(store, 0), "agent"), key));
    return (size_t)MAX(used, 0);
}

HpAgentSettings hp_resolved_agent_settings(const HpRecipe *recipe, const HpStore *store)
{
    HpAgentSettings settings = recipe->agent;
    if (!settings.style)
        settings.style = g_intern_string(
            hp_json_get_string(json_object_get(stage_row(store, 0), "agent"), "style"));
    settings.max_turns = resolve_count(recipe, store, "max_turns", settings.max_turns);
    settings.max_reply_tokens =
        resolve_count(recipe, store, "max_reply_tokens", settings.max_reply_tokens);
    return settings;
}

void hp_resolved_restore(HpRecipe *recipe, const HpStore *store)
{
    recipe->agent = hp_resolved_agent_settings(recipe, store);
    for (size_t i = 0; i < recipe->n_stages; i++) {
        HpStageSettings *stage = &recipe->stages[i];
        json_int_t n_steps = json_integer_value(json_object_get(stage_row(store, i), "steps"));
        /* The length of a stage on a log follows from its keys and its data alone. */
        if (stage->steps == 0 && !stage->data.path)
            stage->steps = (size_t)MAX(n_steps, 0);
    }
}
