#include "env/browser/chromium.h"

#include "base/child.h"
#include "env/browser/origin.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

struct HpChromium {
    GStrv origins, argv, environment;
    double timeout_seconds;
    pthread_mutex_t lock; /* over devtools */
    HpDevTools *devtools;
};

/* Chromium heeds only one such flag. The last of these would join a multicast group. */
static const char DISABLED_FEATURES[] = "--disable-features=BackForwardCache,RenderDocument,"
                                        "SpareRendererForSitePerProcess,WebRtcHideLocalIpsWithMdns";

static const char *const FLAGS[] = {
    "--remote-debugging-pipe",
    "--log-level=3",
    "--lang=en-US",
    /* No traffic of its own, and none that goes round the proxy below. */
    "--no-first-run",
    "--no-pings",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--block-new-web-contents",
    /* Every tab is in use, and nobody looks at any. */
    "--disable-background-timer-throttling",
    "--disable-renderer-backgrounding",
    "--disable-ipc-flooding-protection",
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-dev-shm-usage",
    "--mute-audio",
    DISABLED_FEATURES,
    NULL,
};

char *hp_chromium_find(void)
{
    const char *named = g_getenv("HAIRPIN_CHROMIUM");
    return g_find_program_in_path(named && *named ? named : "chromium-headless-shell");
}

/* The fence lies in the network service, below redirects, frames, workers and sockets. A request
 * for any other origin is meant for a proxy whose name, like every unlisted one, fails to resolve
 * without a look-up. "<-loopback>" takes away the exemption that local addresses have. */
static void add_fence(GStrvBuilder *flags, const char *const *origins)
{
    g_autoptr(GString) direct = g_string_new("--proxy-bypass-list=<-loopback>");
    g_autoptr(GString) names = g_string_new("--host-resolver-rules=MAP * ~NOTFOUND");
    for (; *origins; origins++) {
        g_autofree char *host = hp_origin_host_dup(*origins);
        g_string_append_printf(direct, ";%s;ws%s", *origins, *origins + strlen("http"));
        g_string_append_printf(names, ", EXCLUDE %s", host);
    }
    g_strv_builder_add_many(flags, "--proxy-server=http://nowhere.invalid", direct->str, names->str,
                            NULL);
}

static GStrv argv_new(const char *program, const char *const *origins)
{
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();
    g_strv_builder_add(argv, program);
    g_strv_builder_addv(argv, (const char **)FLAGS);
    add_fence(argv, origins);
    if (geteuid() == 0) /* for whom Chromium's sandbox refuses to start */
        g_strv_builder_add(argv, "--no-sandbox");
    return g_strv_builder_end(argv);
}

/* No key of the user's is among these, and pages look the same wherever they are played. */
static GStrv environment_new(void)
{
    static const char *const fixed[] = {
        "LANG=C.UTF-8", "TZ=UTC",
        "DBUS_SYSTEM_BUS_ADDRESS=disabled:", "DBUS_SESSION_BUS_ADDRESS=disabled:", NULL};
    static const char *const kept[] = {"PATH", "HOME", "TMPDIR"};
    GStrv environment = g_strdupv((char **)fixed);
    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
        if (g_getenv(kept[i]))
            environment = g_environ_setenv(environment, kept[i], g_getenv(kept[i]), TRUE);
    return environment;
}

HpChromium *hp_chromium_start(const char *const *origins, double timeout_seconds, GError **error)
{
    g_autofree char *program = hp_chromium_find();
    if (!program) {
        g_set_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED,
                    "cannot find Chromium: install chromium-headless-shell, as `make optional` "
                    "does, or set HAIRPIN_CHROMIUM to its path");
        return NULL;
    }
    HpChromium *chromium = g_new(HpChromium, 1);
    *chromium = (HpChromium){g_strdupv((char **)origins), argv_new(program, origins),
                             environment_new(), .timeout_seconds = timeout_seconds};
    pthread_mutex_init(&chromium->lock, NULL);
    g_autoptr(HpChannel) channel = hp_chromium_connect(chromium, error);
    g_autoptr(json_t) version =
        channel ? hp_channel_ask_take(channel, "Browser.getVersion", NULL, error) : NULL;
    if (version)
        return chromium;
    g_prefix_error(error, "cannot start %s: ", program);
    hp_chromium_free(chromium);
    return NULL;
}

void hp_chromium_free(HpChromium *chromium)
{
    if (!chromium)
        return;
    hp_devtools_release(chromium->devtools);
    pthread_mutex_destroy(&chromium->lock);
    g_strfreev(chromium->origins);
    g_strfreev(chromium->argv);
    g_strfreev(chromium->environment);
    g_free(chromium);
}

bool hp_chromium_allows(const HpChromium *chromium, const char *url)
{
    g_autofree char *origin = hp_origin_dup(url);
    return origin && g_strv_contains((const char *const *)chromium->origins, origin);
}

int64_t hp_chromium_deadline(const HpChromium *chromium)
{
    return hp_deadline_in(chromium->timeout_seconds);
}

HpChannel *hp_chromium_connect(HpChromium *chromium, GError **error)
{
    pthread_mutex_lock(&chromium->lock);
    if (!chromium->devtools || !hp_devtools_is_alive(chromium->devtools)) {
        hp_devtools_release(chromium->devtools);
        chromium->devtools = hp_devtools_start((const char *const *)chromium->argv,
                                               (const char *const *)chromium->environment,
                                               chromium->timeout_seconds, error);
    }
    HpChannel *channel = chromium->devtools ? hp_channel_new(chromium->devtools) : NULL;
    pthread_mutex_unlock(&chromium->lock);
    return channel;
}
