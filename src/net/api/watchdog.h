/* Cuts off clients that keep a connection's thread waiting. civetweb limits only the time between
 * two bytes, so a client that trickles its request, or never reads its response, could hold a
 * thread for good, and enough of them all threads. */
#pragma once

#include <civetweb.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct HpWatchdog HpWatchdog;

/* A wait may last `limit_seconds`, or one second while n_crowd connections are waiting. */
HpWatchdog *hp_watchdog_new(double limit_seconds, size_t n_crowd);
/* Watches the connections to that port, each of which starts by waiting for its request. False if
 * there is no thread to be had. */
bool hp_watchdog_start(HpWatchdog *watchdog, int port);
/* Every watch must have been released. */
void hp_watchdog_free(HpWatchdog *watchdog);

typedef enum { HP_WAIT_NONE, HP_WAIT_READ, HP_WAIT_WRITE } HpWait;

/* Of one connection, for its handler, once the request's head has come. */
typedef struct HpWatch HpWatch;

HpWatch *hp_watch_acquire(HpWatchdog *watchdog, const struct mg_connection *connection);
void hp_watch_release(HpWatch *watch);

/* Says what the connection waits for from now on. A cut read finds the end of the request, and can
 * still be answered. A cut write fails. */
void hp_watch_set(HpWatch *watch, HpWait wait);
bool hp_watch_was_cut(HpWatch *watch);
