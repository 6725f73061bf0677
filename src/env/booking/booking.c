/* `booking`: reserving a table on a generated restaurant site, in a real browser. This file has its
 * tasks, and its server's record of what each tab has booked. */
#include "env/builtin.h"

#include "env/booking/pages.h"
#include "env/browser/settings.h"

#include <string.h>

#define USAGE "booking[:pages=short]"

enum { N_SEEDS = 5000, N_BUCKETS = 10, TURN_LIMIT = 15 };

typedef struct {
    HpWeb web;
    HpWebServer *server;
    GStringChunk *strings;
    HpTown towns[N_SEEDS];
    pthread_mutex_t lock; /* over `visits`, and their reservations */
    GHashTable *visits;   /* by cookie */
} Booking;

typedef struct {
    Booking *booking;
    const HpTown *town;
    char *cookie;
    GStrv reservation;
} Visit;

static void serve(void *data, const HpWebRequest *request, HpWebResponse *response)
{
    Booking *booking = data;
    pthread_mutex_lock(&booking->lock);
    Visit *visit = g_hash_table_lookup(booking->visits, request->cookie);
    if (visit && !visit->reservation)
        visit->reservation = hp_booking_serve(visit->town, request, response);
    else
        response->status = 403;
    pthread_mutex_unlock(&booking->lock);
}

static void write_brief(const HpTown *town, HpWebBrief *brief)
{
    const char *const *wanted = town->wanted;
    brief->goal = g_strdup(town->goal);
    brief->answer = g_strdup_printf("User: I am %s, phone %s.", wanted[HP_NAME], wanted[HP_PHONE]);
    g_ptr_array_add(brief->values, g_strdup(wanted[HP_RESTAURANT]));
    g_ptr_array_add(brief->values, g_strdup(wanted[HP_NAME]));
    g_ptr_array_add(town->kind == HP_REQUEST_ASK ? brief->answer_values : brief->values,
                    g_strdup(wanted[HP_PHONE]));
}

static bool begin(HpWeb *web, const void *town, HpTab *tab, HpWebBrief *brief, void **made,
                  GError **error)
{
    Booking *booking = (Booking *)web;
    g_autofree char *token = g_uuid_string_random();
    Visit *visit = *made = g_new(Visit, 1);
    *visit = (Visit){booking, town, g_strconcat("visit=", token, NULL), NULL};
    pthread_mutex_lock(&booking->lock);
    g_hash_table_insert(booking->visits, visit->cookie, visit);
    pthread_mutex_unlock(&booking->lock);

    write_brief(town, brief);
    const char *origin = hp_web_server_get_origin(booking->server);
    json_t *cookie = json_pack("{ss ss ss}", "name", "visit", "value", token, "url", origin);
    return hp_tab_do_take(tab, "Network.setCookie", cookie, error) &&
           hp_tab_go(tab, origin, error) && hp_tab_wait(tab, 0, error);
}

static bool score(const void *town, G_GNUC_UNUSED HpTab *tab, void *data, HpStep *step,
                  G_GNUC_UNUSED GError **error)
{
    Visit *visit = data;
    pthread_mutex_lock(&visit->booking->lock);
    step->success = step->done = visit->reservation != NULL;
    for (size_t i = 0; step->success && i < HP_N_BOOKING_FIELDS; i++)
        step->success = g_str_equal(visit->reservation[i], ((const HpTown *)town)->wanted[i]);
    pthread_mutex_unlock(&visit->booking->lock);
    step->reward = step->success;
    return true;
}

static void visit_free(void *data)
{
    Visit *visit = data;
    pthread_mutex_lock(&visit->booking->lock);
    g_hash_table_remove(visit->booking->visits, visit->cookie);
    pthread_mutex_unlock(&visit->booking->lock);
    g_strfreev(visit->reservation);
    g_free(visit->cookie);
    g_free(visit);
}

static const HpWebRules RULES = {500, 400, false, begin, score, visit_free, hp_booking_advise};

static void add_tasks(Booking *booking, HpEnv *env)
{
    static const char *const kinds[] = {
        [HP_REQUEST_PLAIN] = "plain", [HP_REQUEST_RELATIVE] = "relative", [HP_REQUEST_ASK] = "ask"};
    g_autoptr(GHashTable) goals = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned seed = 0; seed < N_SEEDS; seed++) {
        HpTown *town = &booking->towns[seed];
        *town = hp_town_generate(booking->strings, seed);
        unsigned bucket = seed % N_BUCKETS;
        const char *held_out = bucket == 0 ? "test" : "validation";
        g_autofree char *id = g_strdup_printf("booking-%04u", seed);
        if (g_hash_table_add(goals, (char *)town->goal))
            hp_env_add_task(env, bucket > 1 ? "train" : held_out, id, kinds[town->kind], town);
    }
}

static void close_booking(void *world)
{
    Booking *booking = world;
    hp_web_stop(&booking->web);
    hp_web_server_free(booking->server);
    g_string_chunk_free(booking->strings);
    g_hash_table_unref(booking->visits);
    pthread_mutex_destroy(&booking->lock);
    g_free(booking);
}

static void *open_booking(HpEnv *env, const char *argument, GError **error)
{
    g_auto(HpWebSettings) settings = {0};
    g_autofree char *list = argument ? g_strconcat(",", argument, NULL) : NULL;
    if (!hp_web_settings_read(&settings, list, (const char *[]){NULL}, USAGE, error))
        return NULL;
    if (*settings.path) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "cannot read \"%s\"; write " USAGE, argument);
        return NULL;
    }
    Booking *booking = g_new0(Booking, 1);
    booking->web = (HpWeb){&RULES, settings.is_short, .is_repeatable = true};
    booking->strings = g_string_chunk_new(1 << 16);
    booking->visits = g_hash_table_new(g_str_hash, g_str_equal);
    pthread_mutex_init(&booking->lock, NULL);
    hp_env_describe(env, hp_web_instruction(&booking->web), TURN_LIMIT);
    add_tasks(booking, env);
    booking->server = hp_web_server_start(serve, booking, error);
    if (booking->server &&
        hp_web_start(&booking->web, env,
                     (const char *[]){hp_web_server_get_origin(booking->server), NULL}, error))
        return booking;
    close_booking(booking);
    return NULL;
}

const HpEnvOps hp_booking_ops = {
    .name = "booking",
    .usage = USAGE,
    .has_distinct_tasks = true,
    .open = open_booking,
    .close = close_booking,
    .state_dup = hp_web_episode_dup,
    HP_WEB_OPS,
};
