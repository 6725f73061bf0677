/* A run's folder: the database run.sqlite, and the checkpoints that it names.
 *
 * Steps and episodes are added to an open transaction, which a checkpoint or an evaluation commits.
 * So whenever the process dies, the database describes exactly the weights of its last checkpoint.
 * After a failed write, a store may only be freed.
 *
 * All ranks of a job open the run for writing, and call hp_store_checkpoint together. Only the
 * leader then has a database, and the others' stores know just the plan and the checkpoints. */
#pragma once

#include "engine/engine.h"
#include "run/database.h"

#define HP_RECIPE_FILE "recipe.yaml"

/* Stands for the weights before the first stage. Stages count from 0. */
enum { HP_STAGE_START = -1 };
/* Among evaluations, stands for accepted weights that lie inside a stage. */
enum { HP_STAGE_ACCEPTED = -2 };

/* How far a run has come. */
typedef struct {
    int stage;
    size_t n_steps;     /* done in that stage */
    uint64_t n_updates; /* made by the optimiser in that stage */
    bool finished;      /* the stage has no more steps, so its moments are of no more use */
} HpPosition;

typedef struct HpStore HpStore;

/* Fails unless `folder` is missing or empty. */
bool hp_store_check_unused(const char *folder, GError **error);
/* Starts a run there, which only its owner may enter, and opens it for writing. `plan` has
 * "model_identity", "settings" (flat keys and their text), "stages" (each with "method" and
 * "steps") and "earlier_stages", and may have "task_lists" (run/task_lists.h) and "warnings" (a
 * list of sentences). */
HpStore *hp_store_create(const char *folder, const json_t *plan, GError **error);
/* A run has one writer at most, and any number of readers. Only a writer upgrades its format. */
HpStore *hp_store_open(const char *folder, bool write, GError **error);
void hp_store_free(HpStore *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpStore, hp_store_free)

bool hp_store_exists(const char *folder);
const char *hp_store_get_folder(const HpStore *store);
HpDatabase *hp_store_get_database(HpStore *store);
/* The plan that the run was created with, and its "program_version". */
const json_t *hp_store_get_plan(const HpStore *store);
/* These two change the plan of a writer, as of its next commit. */
bool hp_store_set_warnings(HpStore *store, json_t *warnings, GError **error);
/* It also removes the recipe's file, for hp_store_write_recipe to write anew. */
bool hp_store_move_model(HpStore *store, const char *model, GError **error);
/* The stages of other runs that led to this run's first weights. Random streams count on from
 * there, so a stage trains alike whether it follows those in one run or in another. */
size_t hp_store_count_earlier_stages(const HpStore *store);

/* Marks the place that hp_store_undo_step goes back to, dropping what was added since. */
bool hp_store_begin_step(HpStore *store, GError **error);
bool hp_store_undo_step(HpStore *store, GError **error);

/* Commits what was added, which must include no step. */
bool hp_store_commit(HpStore *store, GError **error);

/* The latest checkpoint of a stage, finished or not; NULL if it has none. */
const HpPosition *hp_store_find_checkpoint(const HpStore *store, int stage);
/* NULL if there is none yet. */
const HpPosition *hp_store_last_checkpoint(const HpStore *store);
/* The latest that validation has accepted. Where it has decided on none, as in a run of format 2,
 * that with the highest success, and of equals the latest. NULL if none was validated. */
const HpPosition *hp_store_best_checkpoint(const HpStore *store);
/* Whether validation has accepted any weights. */
bool hp_store_has_accepted(const HpStore *store);
/* What the run's bare name stands for: the best if validation has accepted it, and else the last.
 */
const HpPosition *hp_store_chosen_checkpoint(const HpStore *store);
char *hp_store_checkpoint_folder_dup(const HpStore *store, const HpPosition *position);
