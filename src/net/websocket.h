/* A WebSocket client for text messages (RFC 6455). It answers pings by itself at any time. One
 * thread uses it at a time. Deadlines and errors are as in child.h. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct HpWebSocket HpWebSocket;

enum { HP_WEBSOCKET_MAX_BYTES = 100 << 20 };

/* `url` starts with http or https. */
HpWebSocket *hp_websocket_open(const char *url, int64_t deadline, GError **error);
void hp_websocket_free(HpWebSocket *socket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpWebSocket, hp_websocket_free)

bool hp_websocket_send(HpWebSocket *socket, const char *text, int64_t deadline, GError **error);
/* The next message, even if the connection has since closed. */
GString *hp_websocket_receive(HpWebSocket *socket, int64_t deadline, GError **error);
