/* The booking site, played in Chromium. */
#include "env/booking/town.h"
#include "env/builtin.h"
#include "play.h"
#include "support/browser.h"
#include "web.h"

#include <string.h>
#include <unistd.h>

#define TASK "booking-0002"
#define GOAL "Book Green House for 4 tomorrow at 6pm. I am Uma, phone 1692."
#define TABLES                                                                                     \
    "Green House\nToday is April 1.\nDate: <>\nGuests: <>\n[2pm] [6pm] [8pm] [9pm] [Home]"
#define DETAILS(guests)                                                                            \
    "Green House for " guests " on April 2 at 6pm\nName: \"\"\nPhone: \"\"\n[Book] [Back]"

/* Opening and closing it take a while, so the cases share it. */
static HpEnv *shared;

static const HpEnv *get_env(void)
{
    if (hp_test_has_chromium() && !shared)
        shared = hp_test_web_open(&hp_booking_ops, "pages=short");
    return shared;
}

static void test_towns(void)
{
    g_autoptr(GStringChunk) strings = g_string_chunk_new(1024);
    size_t n_full = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        HpTown town = hp_town_generate(strings, seed);
        g_assert_true(hp_town_has_table(&town, town.wanted));
        const char *fields[HP_N_BOOKING_FIELDS];
        memcpy(fields, town.wanted, sizeof fields);
        fields[HP_DATE] = town.dates[fields[HP_DATE] == town.dates[0]];
        n_full += !hp_town_has_table(&town, fields);
        fields[HP_TIME] = "3am";
        g_assert_false(hp_town_has_table(&town, fields));
    }
    g_assert_cmpuint(n_full, >, 60);
    g_assert_cmpuint(n_full, <, 140);
}

/* With a wrong turn on each page, and the expert's way back from it. */
static const struct {
    const char *action, *observation, *expert;
} PLAYTHROUGH[] = {
    {"dance", "That is no action on this page.", "type Restaurant: Green House"},
    {"type restaurant: <i>\"x\"</i>", "Restaurant: \"<i>\"x\"</i>\"",
     "type Restaurant: Green House"},
    {"submit Restaurant", "Nothing matches \"<i>\"x\"</i>\".\n[Home]", "click Home"},
    {"goto /nowhere", "There is no such page.\n[Home]", "click Home"},
    {"goto /results?q=green", "[Green Kitchen] [Green House] [Green Spoon] [Home]",
     "click Green House"},
    {"click Green House", TABLES, "select Date: April 2; select Guests: 4"},
    {"click 6pm", "Choose a date and guests.\n" TABLES, "select Date: April 2; select Guests: 4"},
    {"select Guests: 3", "Guests: <3>", "select Date: April 2; select Guests: 4"},
    {"select Date: April 2", "Date: <April 2>", "select Guests: 4"},
    {"click 6pm", DETAILS("3"), "click Back"},
    {"click Back", TABLES, "select Date: April 2; select Guests: 4"},
    {"select Guests: 4", "Guests: <4>", "select Date: April 2"},
    {"select Date: April 2", "Date: <April 2>", "click 6pm"},
    {"click 6pm", DETAILS("4"), "type Name: Uma; type Phone: 1692"},
    {"click Book", "Give a name and phone.\n" DETAILS("4"), "type Name: Uma; type Phone: 1692"},
    {"type Name: 1692", "Name: \"1692\"", "type Name: Uma; type Phone: 1692"},
    {"type Name: Uma", "Name: \"Uma\"", "type Phone: 1692"},
    {"type Phone: 1692", "Phone: \"1692\"", "click Book; submit Phone; submit Name"},
};

static void test_playthrough(void)
{
    const HpEnv *env = get_env();
    if (!env)
        return;
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, TASK, &step);
    g_assert_cmpstr(step.observation, ==, "Task: " GOAL "\nRestaurant: \"\"\n[Search]");
    hp_test_assert_list(hp_env_get_actions(state),
                        "click Restaurant; type Restaurant: Green House; type Restaurant: Uma; "
                        "type Restaurant: 1692; click Search; ask user");
    for (size_t i = 0; i < G_N_ELEMENTS(PLAYTHROUGH); i++) {
        hp_test_assert_step(state, PLAYTHROUGH[i].action, PLAYTHROUGH[i].observation);
        hp_test_assert_list(hp_env_get_expert(state), PLAYTHROUGH[i].expert);
    }
    step = hp_test_step(state, "click Book");
    g_assert_cmpstr(step.observation, ==,
                    "Booked: Green House for 4 on April 2 at 6pm. Name: Uma. Phone: 1692.");
    g_assert_true(step.done && step.success && step.reward == 1);
}

/* Changes a field of the right reservation, to another that the site accepts. */
static void spoil(const HpTown *town, HpBookingField field, const char **fields)
{
    const char *const others[] = {"5", "1pm", "2pm", "5pm", "7pm", "8pm", "9pm"};
    const char *const *choices = field == HP_RESTAURANT ? town->restaurants
                                 : field == HP_DATE     ? town->dates
                                                        : others;
    do
        fields[field] = *choices++;
    while (g_str_equal(fields[field], town->wanted[field]) || !hp_town_has_table(town, fields));
}

static void test_each_field_counts(void)
{
    const HpEnv *env = get_env();
    g_autoptr(GStringChunk) strings = g_string_chunk_new(1024);
    HpTown town = hp_town_generate(strings, 2);
    for (int field = 0; env && field < HP_N_BOOKING_FIELDS; field++) {
        const char *fields[HP_N_BOOKING_FIELDS];
        memcpy(fields, town.wanted, sizeof fields);
        spoil(&town, field, fields);
        g_autofree char *action =
            g_strdup_printf("goto /book?restaurant=%s&date=%s&guests=%s&time=%s&name=%s&phone=%s",
                            fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]);
        HpStep step;
        g_autoptr(HpEnvState) state = hp_test_reset(env, TASK, &step);
        g_assert_false(hp_test_step(state, action).done);
        step = hp_test_step(state, "click Book");
        g_assert_true(step.done && !step.success && step.reward == 0);
    }
}

static void test_asking(void)
{
    const HpEnv *env = get_env();
    if (!env)
        return;
    const char *const *task = hp_env_get_tasks(env, "test", NULL, NULL);
    while (strcmp(hp_env_get_kind(env, *task), "ask"))
        task++;
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, *task, &step);
    g_autofree char *before = g_strjoinv("; ", (char **)hp_env_get_actions(state));
    g_autofree char *seen = g_strconcat(step.observation, before, NULL);
    g_autoptr(HpEnvState) asking = hp_env_state_dup(state, NULL);
    const char *answer = hp_test_step(asking, "ask what is your number?").observation;
    g_autofree char *phone = g_strndup(strstr(answer, "phone ") + strlen("phone "), 4);
    g_autofree char *typing = g_strconcat("type Restaurant: ", phone, NULL);
    g_assert_null(strstr(seen, phone));
    g_assert_true(g_strv_contains(hp_env_get_actions(asking), typing));
    g_assert_cmpuint(hp_test_follow_expert(state, 15), ==, 10);
}

/* A copy replays while its original lives, and takes over its tab afterwards. */
static void test_copies(void)
{
    const HpEnv *env = get_env();
    if (!env)
        return;
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, TASK, &step);
    hp_test_step(state, "type Restaurant: Green");
    g_autoptr(HpEnvState) early = hp_env_state_dup(state, NULL);
    hp_test_step(state, "click Search");
    hp_test_assert_step(early, "clear Restaurant", "Restaurant: \"\"");
    hp_test_assert_step(early, "click Search", "Nothing matches \"\".\n[Home]");

    g_autoptr(HpEnvState) heir = hp_env_state_dup(state, NULL);
    g_clear_pointer(&state, hp_env_state_free);
    g_autoptr(GArray) before = hp_test_list_processes(getpid(), "--type=renderer");
    hp_test_assert_step(heir, "scroll down", "Nothing changes.");
    g_autoptr(GArray) after = hp_test_list_processes(getpid(), "--type=renderer");
    g_assert_cmpuint(after->len, <=, before->len);

    /* A crash between two steps costs this episode nothing. */
    g_assert_cmpuint(hp_test_kill_processes("--remote-debugging-pipe"), >, 0);
    g_usleep(100000);
    g_assert_cmpuint(hp_test_follow_expert(heir, 15), ==, 7);
}

static void test_conformance(void)
{
    if (hp_test_has_chromium())
        hp_test_check_web(&hp_booking_ops, NULL, 3);
}

static void test_bad_specs(void)
{
    hp_test_assert_refused(&hp_booking_ops, "short", "write booking[:pages=short]");
    hp_test_assert_refused(&hp_booking_ops, "pages=tiny", "expected full or short");
    hp_test_assert_refused(&hp_booking_ops, "origins=http://a", "no setting \"origins\"");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/booking/towns", test_towns);
    g_test_add_func("/booking/playthrough", test_playthrough);
    g_test_add_func("/booking/each-field-counts", test_each_field_counts);
    g_test_add_func("/booking/asking", test_asking);
    g_test_add_func("/booking/copies", test_copies);
    g_test_add_func("/booking/conformance", test_conformance);
    g_test_add_func("/booking/bad-specs", test_bad_specs);
    int status = g_test_run();
    hp_env_free(shared);
    return status;
}
