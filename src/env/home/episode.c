/* Joins the rules to a wording. An action is understood by comparing it with the admissible
 * commands, as the official engine does, so the two can't disagree. */
#include "env/home/episode.h"

#include "env/home/expert.h"
#include "env/home/wording.h"

#include <string.h>

/* Moves with their commands. It is made on first use, so that a clone costs one copy. */
typedef struct {
    GArray *moves;
    GString *text;       /* the moves' commands, each ended by a NUL */
    GPtrArray *commands; /* into `text` */
    bool current;
} Menu;

typedef struct {
    const HpHomeGame *game;
    HpHomeState state;
    GString *observation;
    Menu admissible, advised;
} Episode;

typedef void ListMoves(const HpHomeGame *game, const HpHomeState *state, GArray *moves);

/* Drops the moves that the wording lacks, and spells out the others. */
static void spell_menu(const Episode *episode, Menu *menu)
{
    HpHomeMove *moves = (HpHomeMove *)menu->moves->data;
    unsigned n = 0;
    g_string_truncate(menu->text, 0);
    for (unsigned i = 0; i < menu->moves->len; i++) {
        const HpHomePhrase *phrase = &episode->game->wording->phrases[moves[i].verb];
        if (!phrase->command)
            continue;
        hp_home_expand(menu->text, phrase->command,
                       &(HpHomeScene){episode->game, &episode->state, moves[i]});
        g_string_append_c(menu->text, '\0');
        moves[n++] = moves[i];
    }
    g_array_set_size(menu->moves, n);
}

/* Brings a menu up to date, and returns whether it wasn't. */
static bool refresh_menu(const Episode *episode, Menu *menu, ListMoves *list_moves)
{
    if (menu->current)
        return false;
    if (!menu->moves) {
        menu->moves = g_array_new(FALSE, FALSE, sizeof(HpHomeMove));
        menu->text = g_string_new(NULL);
        menu->commands = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    }
    list_moves(episode->game, &episode->state, menu->moves);
    spell_menu(episode, menu);
    g_ptr_array_set_size(menu->commands, 0);
    for (char *at = menu->text->str; menu->commands->len < menu->moves->len; at += strlen(at) + 1)
        g_ptr_array_add(menu->commands, at);
    menu->current = true;
    return true;
}

static void clear_menu(Menu *menu)
{
    if (!menu->moves)
        return;
    g_array_unref(menu->moves);
    g_string_free(menu->text, TRUE);
    g_ptr_array_unref(menu->commands);
}

/* Reads `text`, whose order is that of `moves` even after `commands` has been sorted. */
static const HpHomeMove *find_move(const Menu *menu, const char *action)
{
    g_autofree char *wanted = g_strstrip(g_strdup(action));
    const char *command = menu->text->str;
    for (unsigned i = 0; i < menu->moves->len; i++, command += strlen(command) + 1)
        if (strcmp(command, wanted) == 0)
            return &g_array_index(menu->moves, HpHomeMove, i);
    return NULL;
}

void *hp_home_episode_new(G_GNUC_UNUSED const void *world, G_GNUC_UNUSED const char *task,
                          const void *game, G_GNUC_UNUSED uint64_t seed, HpStep *first,
                          G_GNUC_UNUSED GError **error)
{
    Episode *self = g_new0(Episode, 1);
    self->game = game;
    self->observation = g_string_new(NULL);
    hp_home_start(self->game, &self->state);
    self->game->wording->introduce(self->observation,
                                   &(HpHomeScene){.game = self->game, .state = &self->state});
    first->observation = self->observation->str;
    return self;
}

bool hp_home_episode_step(void *episode, const char *action, HpStep *step,
                          G_GNUC_UNUSED GError **error)
{
    Episode *self = episode;
    refresh_menu(self, &self->admissible, hp_home_list_moves);
    const HpHomeMove *move = find_move(&self->admissible, action);
    g_string_assign(self->observation, move ? "" : "Nothing happens.");
    if (move) {
        const HpHomePhrase *phrase = &self->game->wording->phrases[move->verb];
        HpHomeScene scene = {self->game, &self->state, *move};
        hp_home_apply(self->game, &self->state, *move);
        hp_home_expand(self->observation, phrase->reply, &scene);
        if (phrase->more)
            phrase->more(self->observation, &scene);
    }
    self->admissible.current = self->advised.current = false;
    bool won = hp_home_is_won(self->game, &self->state);
    *step = (HpStep){self->observation->str, .reward = won, .done = won, .success = won};
    return true;
}

void *hp_home_episode_dup(const void *episode, G_GNUC_UNUSED GError **error)
{
    const Episode *self = episode;
    Episode *copy = g_new0(Episode, 1);
    copy->game = self->game;
    copy->state = self->state;
    copy->observation = g_string_new(NULL);
    return copy;
}

void hp_home_episode_free(void *episode)
{
    Episode *self = episode;
    clear_menu(&self->admissible);
    clear_menu(&self->advised);
    g_string_free(self->observation, TRUE);
    g_free(self);
}

const char *hp_home_episode_get_goal(const void *episode)
{
    const Episode *self = episode;
    return self->game->goal;
}

const char *const *hp_home_episode_get_actions(void *episode)
{
    Episode *self = episode;
    Menu *menu = &self->admissible;
    if (refresh_menu(self, menu, hp_home_list_moves))
        qsort(menu->commands->pdata, menu->commands->len, sizeof(char *), hp_compare_strings);
    return (const char *const *)menu->commands->pdata;
}

const char *const *hp_home_episode_get_expert(void *episode)
{
    Episode *self = episode;
    refresh_menu(self, &self->advised, hp_home_advise);
    return (const char *const *)self->advised.commands->pdata;
}

int hp_home_episode_distance(void *episode)
{
    Episode *self = episode;
    return hp_home_distance(self->game, &self->state);
}
