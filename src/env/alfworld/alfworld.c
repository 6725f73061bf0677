/* `alfworld:PATH`: the text games of ALFWorld, from their published files. Finds the game files in
 * a folder or an archive, and gives each its id and its splits. */
#include "env/builtin.h"

#include "base/json.h"
#include "base/random.h"
#include "env/alfworld/problem.h"
#include "env/alfworld/wording.h"
#include "env/argument.h"
#include "env/data/archive.h"
#include "env/home/episode.h"

#include <string.h>

enum { MAX_GAME_BYTES = 4 << 20, TURN_LIMIT = 30, TRAIN_FOLDERS_PER_VALIDATION = 20 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
static const char SENTENCE_MARK[] = "Your task is to: ";
static const char OLD_WORDING_MARK[] = "put {o} in/on {r}";

typedef struct {
    HpEnv *env;
    HpHomeGames *games;
    const char *root; /* absolute, since a folder may itself be a split, a task or a trial */
    bool is_short;
} Loader;

static bool is_game_file(const char *name, G_GNUC_UNUSED void *context)
{
    const char *slash = strrchr(name, '/');
    return g_str_equal(slash ? slash + 1 : name, "game.tw-pddl");
}

static json_t *parse_file(const char *data, size_t size_bytes, GError **error)
{
    size_t skip = g_str_has_prefix(data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    json_error_t cause;
    g_autoptr(json_t) file = json_loadb(data + skip, size_bytes - skip, 0, &cause);
    if (json_is_object(file))
        return g_steal_pointer(&file);
    if (file)
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "expected a JSON object");
    else
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "line %d, column %d: %s", cause.line,
                    cause.column, cause.text);
    return NULL;
}

static const HpHomeGame *read_game(const Loader *loader, const json_t *file, GError **error)
{
    const char *grammar = hp_json_get_string(file, "grammar");
    const char *pddl = hp_json_get_string(file, "pddl_problem");
    if (!grammar || !pddl) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "\"%s\" is missing or is not a string",
                    grammar ? "pddl_problem" : "grammar");
        return NULL;
    }
    const char *mark = strstr(grammar, SENTENCE_MARK);
    if (!mark) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "grammar: no \"%s\"", SENTENCE_MARK);
        return NULL;
    }
    mark += strlen(SENTENCE_MARK);
    g_autofree char *sentence = g_strndup(mark, strcspn(mark, "\""));
    const HpHomeWording *wording =
        strstr(grammar, OLD_WORDING_MARK) ? &hp_alfworld_old_wording : &hp_alfworld_wording;
    if (loader->is_short)
        wording = &hp_alfworld_short_wording;
    const HpHomeGame *game =
        hp_alfworld_problem_read(loader->games, pddl, sentence, wording, error);
    if (!game)
        g_prefix_error(error, "pddl_problem: ");
    return game;
}

/* The trials of a task are near copies, so its folder decides for all of them. */
static void add_to_splits(HpEnv *env, const char *split, const char *folder, const char *id,
                          const HpHomeGame *game)
{
    const char *kind = hp_home_task_name(game->task);
    if (g_str_equal(split, "train") &&
        hp_hash_bytes(folder, strlen(folder)) % TRAIN_FOLDERS_PER_VALIDATION == 0)
        split = "validation";
    hp_env_add_task(env, split, id, kind, game);
    if (g_str_equal(split, "valid_unseen"))
        hp_env_add_task(env, "test", id, kind, game);
}

static bool load_game(const char *name, char *data, size_t size_bytes, void *context,
                      GError **error)
{
    Loader *loader = context;
    g_autofree char *path = g_canonicalize_filename(name, loader->root);
    g_auto(GStrv) parts = g_strsplit(path + 1, "/", -1);
    unsigned n_parts = g_strv_length(parts);
    if (n_parts < 4)
        return hp_fail(error, HP_ERROR_INPUT, "expected a game at SPLIT/TASK/TRIAL/game.tw-pddl");
    char **tail = parts + n_parts - 4;
    g_autofree char *id = g_strjoin("/", tail[0], tail[1], tail[2], NULL);
    if (!g_utf8_validate(id, -1, NULL))
        return hp_fail(error, HP_ERROR_INPUT, "the names of its folders are not UTF-8");
    /* The official loader leaves out the same games. */
    if (strstr(id, "movable") || strstr(id, "Sliced"))
        return true;
    g_autoptr(json_t) file = parse_file(data, size_bytes, error);
    if (!file)
        return false;
    if (!json_is_true(json_object_get(file, "solvable")))
        return true;
    if (hp_env_get_kind(loader->env, id))
        return hp_fail(error, HP_ERROR_INPUT, "a second copy of the game %s", id);
    const HpHomeGame *game = read_game(loader, file, error);
    if (game)
        add_to_splits(loader->env, tail[0], tail[1], id, game);
    return game != NULL;
}

static void *open_alfworld(HpEnv *env, const char *argument, GError **error)
{
    bool is_short = false;
    const HpArgumentSetting settings[] = {
        {"text", .choice = &is_short, .words = {"original", "short"}},
        {0},
    };
    g_autofree char *path = hp_argument_read(&hp_alfworld_ops, argument, settings, error);
    if (!path)
        return NULL;
    hp_env_describe(env, "You are in a house. Do the task, one command a turn.", TURN_LIMIT);
    g_autoptr(HpHomeGames) games = hp_home_games_new();
    g_autofree char *root = g_canonicalize_filename(path, NULL);
    Loader loader = {env, games, root, is_short};
    if (!hp_archive_walk(path, MAX_GAME_BYTES, is_game_file, load_game, &loader, error))
        return NULL;
    if (games->list->len == 0) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s holds no solvable game.tw-pddl", path);
        return NULL;
    }
    return g_steal_pointer(&games);
}

const HpEnvOps hp_alfworld_ops = {
    .name = "alfworld",
    .usage = "alfworld:PATH[,text=short]",
    .takes_path = true,
    .has_distinct_tasks = true,
    .open = open_alfworld,
    HP_HOME_OPS,
};
