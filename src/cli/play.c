/* hairpin play: an environment at the keyboard, or served in the JSON protocol. */
#include "base/invisible.h"
#include "base/lines.h"
#include "chat/calls.h"
#include "cli/command.h"
#include "cli/print.h"
#include "env/dialogue.h"
#include "env/protocol.h"
#include "recipe/recipe.h"

typedef struct {
    HpLineHandler handler;
    void *data;
} Reader;

static bool handle(void *data, const GString *line, size_t number, GError **error)
{
    const Reader *reader = data;
    return reader->handler(reader->data, line, number, error) && hp_flush_results(error);
}

/* Reads standard input as hp_lines_read does, and flushes standard output after each line. */
static bool read_lines(HpLineHandler handler, void *data, const bool *done, GError **error)
{
    return hp_flush_results(error) &&
           hp_lines_read(stdin, "standard input", handle, &(Reader){handler, data}, done, error);
}

static bool answer(void *server, const GString *line, G_GNUC_UNUSED size_t number,
                   G_GNUC_UNUSED GError **error)
{
    g_autofree char *reply = hp_env_server_answer(server, line->str, line->len);
    g_autofree char *escaped = hp_invisible_escape_json_dup(reply);
    puts(escaped);
    return true;
}

typedef struct {
    HpEnvState *state;
    size_t n_turns;
    double reward;
    bool chats, done;
} Game;

static void print_actions(const char *const *actions, const char *none)
{
    if (!actions)
        puts(none);
    for (; actions && *actions; actions++)
        hp_print_text(stdout, "  ", *actions);
}

static void print_chat(const char *observation)
{
    g_autoptr(json_t) chat = json_loads(observation, 0, NULL);
    const json_t *tools = json_object_get(chat, "tools"), *said = json_object_get(chat, "messages");
    g_autofree char *change = hp_observation_describe_dup(chat);
    if (change)
        printf("(%s)\n", change);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        g_autofree char *tool = hp_call_text_dup(json_array_get(tools, i));
        hp_print_text(stdout, "offered: ", tool);
    }
    for (size_t i = 0; i < json_array_size(said); i++) {
        const json_t *message = json_array_get(said, i);
        g_autofree char *label = g_strconcat(hp_json_get_string(message, "role"), ": ", NULL);
        g_autofree char *text = hp_reply_text_dup(message);
        hp_print_text(stdout, label, text);
    }
    const json_t *options = json_object_get(chat, "options");
    g_autofree char *limits = options ? hp_json_spaced_dup(options) : NULL;
    if (limits)
        hp_print_text(stdout, "options: ", limits);
}

/* A call may be typed as `name {"key": "value"}`. */
static char *action_dup(const Game *game, const char *typed)
{
    size_t n_name = strspn(typed, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.");
    g_autoptr(json_t) arguments =
        hp_json_parse_with(typed + n_name, strlen(typed + n_name), HP_JSON_EXACT, NULL);
    if (!game->chats || n_name == 0 || !json_is_object(arguments))
        return g_strdup(typed);
    g_autoptr(json_t) message = json_pack("{s:[{s:{s:s%, s:O}}]}", "tool_calls", "function", "name",
                                          typed, n_name, "arguments", arguments);
    return hp_reply_text_dup(message);
}

static void print_step(Game *game, const HpStep *step)
{
    game->reward += step->reward;
    game->done = step->done;
    if (game->chats)
        print_chat(step->observation);
    else
        hp_print_text(stdout, "", step->observation);
    if (step->done)
        printf("%s after %zu turns, with reward %g.\n", step->success ? "Won" : "Not won",
               game->n_turns, game->reward);
}

static bool take_turn(void *data, const GString *line, G_GNUC_UNUSED size_t number, GError **error)
{
    Game *game = data;
    g_autofree char *action = action_dup(game, line->str);
    HpStep step;
    if (g_str_equal(line->str, "?")) {
        print_actions(hp_env_get_actions(game->state), "Any text may be an action.");
    } else if (g_str_equal(line->str, "!")) {
        print_actions(hp_env_get_expert(game->state), "This environment has no expert.");
    } else if (hp_env_step(game->state, action, &step, error)) {
        game->n_turns++;
        print_step(game, &step);
    } else {
        return false;
    }
    if (!game->done)
        fputs("> ", stdout);
    return true;
}

static bool play(const HpEnv *env, const char *task, GError **error)
{
    HpStep step;
    g_autoptr(HpEnvState) state = hp_env_reset(env, task, 0, &step, error);
    if (!state)
        return false;
    Game game = {.state = state, .chats = hp_env_has(env, HP_ENV_CHATS)};
    hp_print_text(stdout, "Task ", task);
    if (game.chats)
        puts("Call a tool by typing its name and then its arguments: name {\"key\": \"value\"}");
    puts("Type an action, ? for the list of actions, or ! for the expert's. Ctrl-D leaves.\n");
    print_step(&game, &step);
    fputs("> ", stdout);
    return read_lines(take_turn, &game, &game.done, error);
}

static bool run_play(const HpArguments *arguments, GError **error)
{
    const char *task = hp_flag_text(arguments, "task", NULL);
    if (task && arguments->json)
        return hp_fail(error, HP_ERROR_USAGE, "with --json, each reset names its task, not --task");
    g_autoptr(GPtrArray) entries = hp_entries_new();
    g_auto(HpRecipe) recipe = {0};
    if (!hp_recipe_override(entries, arguments->overrides, HP_KEYS_PLAY, error) ||
        !hp_recipe_read(&recipe, entries, error))
        return false;
    g_autoptr(HpEnv) env = hp_env_open_with(arguments->operand, &recipe.env_settings, error);
    if (!env)
        return false;
    if (arguments->json && hp_env_has(env, HP_ENV_OWNS_LOOP))
        return hp_fail(error, HP_ERROR_USAGE,
                       "the environment protocol can't carry the requests of your own agent");
    if (arguments->json) {
        g_autoptr(HpEnvServer) server = hp_env_server_new(env);
        return read_lines(answer, server, NULL, error);
    }
    const char *const *tasks = task ? &task : hp_env_get_tasks(env, "train", NULL, error);
    return tasks && play(env, tasks[0], error);
}

const HpCommand hp_command_play = {
    .name = "play",
    .operand = "ENV",
    .keys = HP_KEYS_PLAY,
    .summary = "Play an environment yourself; with --json, serve it in the environment protocol.",
    .flags =
        (const HpFlag[]){{"task", "ID", "the task (default: the first of the train split)"}, {0}},
    .run = run_play,
};
