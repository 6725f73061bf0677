/* The booking site's pages (search, results, restaurant, details and confirmation), and the expert
 * that uses them. */
#pragma once

#include "env/booking/town.h"
#include "env/browser/episode.h"
#include "env/browser/server.h"

/* Returns the HP_N_BOOKING_FIELDS fields of the reservation that the request makes, or NULL. */
GStrv hp_booking_serve(const HpTown *town, const HpWebRequest *request, HpWebResponse *response);

/* The `advise` of HpWebRules, for an HpTown. */
bool hp_booking_advise(const void *town, const HpWebExpertView *situation, GPtrArray *advice);
