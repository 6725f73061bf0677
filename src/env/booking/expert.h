/* The expert of `booking`. It knows the request, and the phone number only once it has been told.
 */
#pragma once

#include "env/browser/episode.h"

/* The `advise` of HpWebRules, for an HpTown. */
bool hp_booking_advise(const void *town, const HpSituation *situation, GPtrArray *advice);
