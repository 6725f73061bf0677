/* How a server's JSON actions and observations become text: from the spec and the server's schema.
 */
#pragma once

#include "base/json.h"
#include "env/backend.h"
#include "env/openenv/routes.h"

#define HP_OPENENV_USAGE "openenv:URL[,SETTING=VALUE...]"

typedef enum { HP_ACTION_FIELD, HP_ACTION_JSON, HP_ACTION_TOOLS } HpActionForm;

typedef struct {
    char *url; /* http or https, with no slash at its end */
    size_t n_tasks, n_sessions;
    bool shows_errors, limits_tasks, has_distinct_tasks;
    bool has_splits; /* if not, a task is a seed */
    HpServerSplit splits[HP_ENV_N_STANDARD_SPLITS];
    json_t *texts;      /* the settings that hold a name, such as action and show, where known */
    json_t *reset_data; /* what a reset carries beside its seed */
    HpActionForm form;
    bool is_text; /* the action's one field takes a string */
    GStrv shown;  /* NULL for all fields but those that tend to give the answer away */
    char *instruction;
} HpMapping;

/* Reads the spec's argument, and asks the server for its schema. Notes go to `env`. */
HpMapping *hp_mapping_new(HpEnv *env, const char *argument, GError **error);
void hp_mapping_free(HpMapping *mapping);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpMapping, hp_mapping_free)

/* NULL if the text should be a JSON object and is not. */
json_t *hp_mapping_action_new(const HpMapping *mapping, const char *text);
/* A new object with the protocol's "observation", and perhaps "actions" and "expert". */
json_t *hp_mapping_view_new(const HpMapping *mapping, const json_t *observation, bool is_reset);
/* A sentence on what the agent sees of a reset's metadata; NULL if there is nothing to say. */
char *hp_mapping_metadata_note_dup(const HpMapping *mapping, const json_t *observation);
/* Whether an episode that ends so is won, by the setting success. NULL without that setting. */
json_t *hp_mapping_success_new(const HpMapping *mapping, const json_t *observation,
                               double total_reward);
