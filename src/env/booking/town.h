/* What a seed makes of the booking site: restaurants, free tables, the date and a request. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { HP_N_RESTAURANTS = 6, HP_N_DATES = 4, HP_N_SEATINGS = 4, HP_MAX_GUESTS = 6 };

/* The fields of a reservation, in the order in which the site asks for them. */
typedef enum {
    HP_RESTAURANT,
    HP_DATE,
    HP_GUESTS,
    HP_TIME,
    HP_NAME,
    HP_PHONE,
    HP_N_BOOKING_FIELDS,
} HpBookingField;

typedef enum { HP_REQUEST_PLAIN, HP_REQUEST_RELATIVE, HP_REQUEST_ASK } HpRequestKind;

typedef struct {
    uint64_t seed;
    const char *restaurants[HP_N_RESTAURANTS];
    const char *seatings[HP_N_RESTAURANTS][HP_N_SEATINGS];
    const char *dates[HP_N_DATES]; /* from today */
    HpRequestKind kind;
    const char *wanted[HP_N_BOOKING_FIELDS];
    const char *goal;
} HpTown;

/* Its texts go into `strings`. */
HpTown hp_town_generate(GStringChunk *strings, uint64_t seed);
/* Whether the restaurant, date, guests and time of `fields` name a table that can be had. */
bool hp_town_has_table(const HpTown *town, const char *const *fields);
/* Those four in a sentence. */
char *hp_table_summary_dup(const char *const *fields);
/* The index of `text` among the n `items`, or -1. */
int hp_town_index(const char *const *items, int n, const char *text);
