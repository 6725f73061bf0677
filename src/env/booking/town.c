#include "env/booking/town.h"

#include "base/random.h"

#include <string.h>

static const char *const FIRST_WORDS[] = {"Olive", "Blue",   "Golden", "Little", "Old",   "Red",
                                          "Green", "Silver", "Royal",  "Wild",   "Sunny", "Stone"};
static const char *const LAST_WORDS[] = {"Tree",  "House",  "Kitchen", "Table", "Door",
                                         "Spoon", "Harbor", "Fox",     "Mill",  "Oven"};
static const char *const TIMES[] = {"1pm", "2pm", "5pm", "6pm", "7pm", "8pm", "9pm"};
static const char *const MONTHS[] = {"January",   "February", "March",    "April",
                                     "May",       "June",     "July",     "August",
                                     "September", "October",  "November", "December"};
static const char *const NAMES[] = {"Ana",  "Ben",  "Chen", "Dana", "Eli",  "Fay",  "Gus",  "Hana",
                                    "Ivan", "Jo",   "Kim",  "Leo",  "Maya", "Noor", "Omar", "Pia",
                                    "Raj",  "Sara", "Tom",  "Uma",  "Vera", "Will", "Yara", "Zoe"};

G_GNUC_PRINTF(2, 3) static const char *format(GStringChunk *strings, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    g_autofree char *text = g_strdup_vprintf(pattern, arguments);
    va_end(arguments);
    return g_string_chunk_insert_const(strings, text);
}

/* Picks n_picked of the n items, in their own order. */
static void pick(HpRandom *random, const char *const *items, size_t n, const char **picked,
                 size_t n_picked)
{
    for (size_t i = 0; n_picked; i++)
        if (hp_random_below(random, n - i) < n_picked) {
            *picked++ = items[i];
            n_picked--;
        }
}

/* Each name shares a word with three others, so that a search finds more than the one wanted. */
static void open_restaurants(HpTown *town, GStringChunk *strings, HpRandom *random)
{
    const char *first[2], *last[HP_N_RESTAURANTS / 2];
    pick(random, FIRST_WORDS, G_N_ELEMENTS(FIRST_WORDS), first, G_N_ELEMENTS(first));
    pick(random, LAST_WORDS, G_N_ELEMENTS(LAST_WORDS), last, G_N_ELEMENTS(last));
    for (size_t i = 0; i < HP_N_RESTAURANTS; i++) {
        town->restaurants[i] = format(strings, "%s %s", first[i % 2], last[i / 2]);
        pick(random, TIMES, G_N_ELEMENTS(TIMES), town->seatings[i], HP_N_SEATINGS);
    }
    hp_random_shuffle(random, town->restaurants, HP_N_RESTAURANTS, sizeof(char *));
}

static void set_dates(HpTown *town, GStringChunk *strings, HpRandom *random)
{
    GDate date;
    g_date_clear(&date, 1);
    g_date_set_dmy(&date, 1, G_DATE_JANUARY, 2027);
    g_date_add_days(&date, hp_random_below(random, 365));
    for (size_t i = 0; i < HP_N_DATES; i++, g_date_add_days(&date, 1))
        town->dates[i] =
            format(strings, "%s %u", MONTHS[g_date_get_month(&date) - 1], g_date_get_day(&date));
}

static void make_request(HpTown *town, GStringChunk *strings, HpRandom *random)
{
    town->kind = hp_random_below(random, HP_REQUEST_ASK + 1);
    bool is_relative = town->kind == HP_REQUEST_RELATIVE;
    size_t restaurant = hp_random_below(random, HP_N_RESTAURANTS);
    size_t day = hp_random_below(random, is_relative ? 2 : HP_N_DATES);
    const char **wanted = town->wanted;
    wanted[HP_RESTAURANT] = town->restaurants[restaurant];
    wanted[HP_DATE] = town->dates[day];
    wanted[HP_GUESTS] = format(strings, "%zu", 1 + hp_random_below(random, HP_MAX_GUESTS));
    wanted[HP_TIME] = town->seatings[restaurant][hp_random_below(random, HP_N_SEATINGS)];
    wanted[HP_NAME] = NAMES[hp_random_below(random, G_N_ELEMENTS(NAMES))];
    wanted[HP_PHONE] = format(strings, "%zu", 1000 + hp_random_below(random, 9000));

    g_autoptr(GString) goal = g_string_new(NULL);
    g_string_printf(goal, "Book %s for %s ", wanted[HP_RESTAURANT], wanted[HP_GUESTS]);
    if (is_relative)
        g_string_append(goal, day ? "tomorrow" : "today");
    else
        g_string_append_printf(goal, "on %s", wanted[HP_DATE]);
    g_string_append_printf(goal, " at %s. I am %s", wanted[HP_TIME], wanted[HP_NAME]);
    if (town->kind != HP_REQUEST_ASK)
        g_string_append_printf(goal, ", phone %s", wanted[HP_PHONE]);
    town->goal = format(strings, "%s.", goal->str);
}

HpTown hp_town_generate(GStringChunk *strings, uint64_t seed)
{
    HpRandom random = hp_random_fork_text(hp_random_seed(seed), "town");
    HpTown town = {.seed = seed};
    open_restaurants(&town, strings, &random);
    set_dates(&town, strings, &random);
    make_request(&town, strings, &random);
    return town;
}

int hp_town_index(const char *const *items, int n, const char *text)
{
    while (n-- > 0 && strcmp(items[n], text))
        ;
    return n;
}

bool hp_town_has_table(const HpTown *town, const char *const *fields)
{
    int restaurant = hp_town_index(town->restaurants, HP_N_RESTAURANTS, fields[HP_RESTAURANT]);
    if (restaurant < 0 || hp_town_index(town->dates, HP_N_DATES, fields[HP_DATE]) < 0 ||
        hp_town_index(town->seatings[restaurant], HP_N_SEATINGS, fields[HP_TIME]) < 0 ||
        !g_ascii_string_to_unsigned(fields[HP_GUESTS], 10, 1, HP_MAX_GUESTS, NULL, NULL))
        return false;
    /* A quarter of the seatings are full, but never the one that is asked for. */
    static const HpBookingField seating[] = {HP_RESTAURANT, HP_DATE, HP_TIME};
    HpRandom random = hp_random_seed(town->seed);
    bool is_wanted = true;
    for (size_t i = 0; i < G_N_ELEMENTS(seating); i++) {
        random = hp_random_fork_text(random, fields[seating[i]]);
        is_wanted = is_wanted && g_str_equal(fields[seating[i]], town->wanted[seating[i]]);
    }
    return is_wanted || hp_random_below(&random, 4) > 0;
}

char *hp_table_summary_dup(const char *const *fields)
{
    return g_strdup_printf("%s for %s on %s at %s", fields[HP_RESTAURANT], fields[HP_GUESTS],
                           fields[HP_DATE], fields[HP_TIME]);
}
