/* A user's site, which here is a server on the loopback interface: how its pages are shown and
 * played, what the browser may reach, and what a fault costs. */
#include "base/child.h"
#include "env/browser/origin.h"
#include "env/browser/server.h"
#include "env/builtin.h"
#include "play.h"
#include "support/browser.h"
#include "support/files.h"
#include "support/support.h"
#include "web.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTSIDE "That leads outside the site."

/* In these, AWAY stands for the host and port of the neighbour, which no task lists. */
static const struct {
    const char *path, *html;
} PAGES[] = {
    {"/", "<form action=/done><label>Word <input name=w></label></form><a href=/plain>Other</a>"},
    {"/plain", "Plain"},
    {"/done", "Done"},
    {"/controls",
     "<h1>Form</h1>Some <b>bold</b>, text. <button>Go</button><button>go</button>"
     "<button disabled>Stop</button><p>Town: <input></p><input type=password value=secret>"
     "<p><label>Day <select onchange='out.textContent=this.value'><option>Mon<optgroup label=g>"
     "<option>Sat: late<option disabled>Sun</select></label><label>When <input type=date></label>"
     "<label><input type=checkbox>Agree</label><span onclick='alert(\"Hi\")'>greet</span>"
     "<p id=out></p><p>Age <b>7</b></p><input><script>out.textContent='a\\0\\ud83d "
     "\\ud83d\\ude00'</script>"},
    {"/late", "<button onclick='fetch(\"/slow\").then(r => r.text()).then(t => this.after(t))'>Get"
              "</button><button onclick='document.cookie=\"a=1\";localStorage.a=1'>Keep</button>"
              "<script>document.write(document.cookie, localStorage.length)</script>"},
    {"/long", "<script>for (let i = 0; i < 250; i++) document.write(`<p>line ${i}`)</script>"
              "<p><a href=/plain>Last</a>"},
    {"/exits", "<a href=http://AWAY/>link</a> <a href=/redirect>redirect</a> "
               "<a href=http://AWAY/ target=_blank>tab</a> <button "
               "onclick='window.open(\"/redirect\")'>pop</button>"
               "<a href=file:///>file</a> <a href=/plain download>save</a> "
               "<a href=/plain target=_blank>own tab</a>"
               "<form action=http://AWAY/ method=post><button>post</button></form>"},
    {"/sneaky",
     "<link rel=preconnect href=http://AWAY><link rel=prefetch href=http://AWAY/><img "
     "src=/redirect>"
     "<iframe src=http://AWAY/></iframe><script>navigator.sendBeacon('http://AWAY/');"
     "const worker = new Worker(URL.createObjectURL(new Blob("
     "  [`fetch('http://AWAY/').catch(() => postMessage(0))`])));"
     "const tries = Promise.allSettled([fetch('http://AWAY/'), fetch('https://AWAY/'),"
     "  new Promise(go => new WebSocket('ws://AWAY/').onerror = go),"
     "  new Promise(go => worker.onmessage = go), new Promise(go => setTimeout(go, 300))]);"
     "document.write(typeof RTCPeerConnection)</script>"},
    {"/faults", "<a href=/never>never</a> <button onclick='for (;;);'>spin</button> "
                "<a href=/bare>bare</a>"},
};

static struct {
    HpWebServer *server;
    const char *origin;
    char *folder, *away;
    struct pollfd neighbour;
    atomic_bool is_stopping;
    HpEnv *env;
} rig;

static void serve(G_GNUC_UNUSED void *data, const HpWebRequest *request, HpWebResponse *response)
{
    for (size_t i = 0; i < G_N_ELEMENTS(PAGES); i++)
        if (g_str_equal(request->path, PAGES[i].path))
            g_string_replace(g_string_append(response->body, PAGES[i].html), "AWAY",
                             rig.away + strlen("http://"), 0);
    if (g_str_equal(request->path, "/redirect")) {
        response->status = 302;
        response->location = rig.away;
    } else if (g_str_equal(request->path, "/slow")) {
        g_usleep(300000);
        g_string_append(response->body, "Late");
    } else if (!response->body->len) {
        response->status = 404;
    }
    while (g_str_equal(request->path, "/never") && !rig.is_stopping)
        g_usleep(10000);
}

/* Writes a file of tasks, with ' for " and HERE for the site's origin, and returns its spec. */
static char *spec_new(const char *lines, const char *settings)
{
    g_autoptr(GString) text = g_string_new(lines);
    g_string_replace(text, "HERE", rig.origin, 0);
    g_string_replace(text, "AWAY", rig.away, 0);
    hp_test_write(rig.folder, "tasks.jsonl", g_strdelimit(text->str, "'", '"'));
    return g_strconcat(rig.folder, "/tasks.jsonl", settings, NULL);
}

#define VISIT(page) "{'id':'" page "','goal':'Look.','url':'HERE/" page "','success':'false'}\n"
#define WORD(id, split)                                                                            \
    "{'id':'" id "','split':'" split "','goal':'Send \\u0022" id "\\u0022.','url':'HERE/',"        \
    "'success':'location.search == `?w=" id "`','end':'location.pathname == `/done`',"             \
    "'answer':'Try \\u0022z\\u0022.','solution':['type Word: " id "','submit Word']}\n"
#define WORDS WORD("a", "train") WORD("b", "validation") WORD("c", "test")
#define VISITS VISIT("controls") VISIT("late") VISIT("long") VISIT("exits") VISIT("faults")
#define OTHERS                                                                                     \
    "{'id':'sneaky','goal':'Wait.','url':'HERE/sneaky','success':'tries.then(() => false)'}\n"     \
    "{'id':'typo','goal':'Look.','url':'HERE/','success':'1 +* 2'}\n"                              \
    "{'id':'free','goal':'Look.','url':'HERE/','success':'true'}\n"
#define TASKS WORDS VISITS VISIT("redirect") OTHERS

/* On an environment that the cases share. NULL if the test is skipped. */
static HpEnvState *begin(const char *task, HpStep *first)
{
    if (!hp_test_has_chromium())
        return NULL;
    if (!rig.env) {
        g_autofree char *spec = spec_new(TASKS, ",settle_ms=0,pages=short");
        rig.env = hp_test_web_open(&hp_site_ops, spec);
    }
    return hp_test_reset(rig.env, task, first);
}

static void assert_reset_fails(const HpEnv *env, const char *task, const char *part)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_env_reset(env, task, 0, &(HpStep){0}, &error));
    hp_test_assert_says(error, part);
}

static void assert_step_fails(HpEnvState *state, const char *action, const char *part)
{
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_env_step(state, action, &(HpStep){0}, &error));
    hp_test_assert_says(error, part);
}

/* ---- Pages ---- */

static void test_controls(void)
{
    HpStep step;
    g_autoptr(HpEnvState) state = begin("controls", &step);
    if (!state)
        return;
    g_assert_cmpstr(step.observation, ==,
                    "Task: Look.\nForm\nSome bold, text. [Go] [go #2] Stop (disabled)\nTown: \"\"\n"
                    "textbox: \"••••••\"\nDay: <Mon>\nWhen: \"\"\n( ) "
                    "Agree\n[greet]\na\ufffd\ufffd 😀\nAge 7\ntextbox #2: \"\"");
    hp_test_assert_step(state, "select Day: Sat: late", "Day: <Sat: late>\nSat: late");
    hp_test_assert_step(state, "select Day: Sun", "That is no action on this page.");
    hp_test_assert_step(state, "type When: 2027-03-04", "When: \"2027-03-04\"");
    hp_test_assert_step(state, "type When: '); alert(1); ('", "When: \"\"");
    hp_test_assert_step(state, "type Town: \"});alert(2)//\n</script>\xff",
                        "Town: \"\"});alert(2)// </script>\ufffd\"");
    hp_test_assert_step(state, "TYPE town: Bern", "Town: \"Bern\"");
    hp_test_assert_step(state, "click Agree", "(x) Agree");
    hp_test_assert_step(state, "click greet", "The page said: Hi");
    hp_test_assert_step(state, "ask why", "Nobody answers.");
    g_assert_null(hp_env_get_expert(state));
}

static void test_requests_and_isolation(void)
{
    HpStep step;
    g_autoptr(HpEnvState) state = begin("late", &step);
    if (!state)
        return;
    hp_test_assert_step(state, "click Get", "[Get] Late [Keep] 0");
    hp_test_step(state, "click Keep");
    hp_test_assert_step(state, "goto /late", "[Get] [Keep] a=11");
    g_autoptr(HpEnvState) other = begin("late", &step);
    g_assert_cmpstr(step.observation, ==, "Task: Look.\n[Get] [Keep] 0");
}

static void test_long_page(void)
{
    HpStep step;
    g_autoptr(HpEnvState) state = begin("long", &step);
    if (!state)
        return;
    g_assert_true(g_str_has_suffix(step.observation, "line 191\nPart 1 of 2."));
    g_assert_cmpstr(hp_env_get_actions(state)[0], ==, "scroll down");
    step = hp_test_step(state, "scroll down");
    g_assert_true(g_str_has_prefix(step.observation, "line 192\n"));
    g_assert_true(g_str_has_suffix(step.observation, "line 249\n[Last]\nPart 2 of 2."));
    g_assert_cmpstr(hp_env_get_actions(state)[1], ==, "scroll up");
    hp_test_assert_step(state, "click Last", "Plain");
}

/* ---- Tasks ---- */

static void test_outcomes(void)
{
    HpStep step;
    g_autoptr(HpEnvState) state = begin("a", &step);
    if (!state)
        return;
    g_assert_false(hp_env_check_branching(rig.env, NULL));
    hp_test_step(state, "click Other");
    g_assert_cmpuint(hp_test_follow_expert(state, 5), ==, 3);

    g_autoptr(HpEnvState) loser = begin("a", &step);
    hp_test_assert_step(loser, "ask user", "User: Try \"z\".");
    g_assert_true(g_strv_contains(hp_env_get_actions(loser), "type Word: z"));
    hp_test_step(loser, "type Word: z");
    step = hp_test_step(loser, "submit Word");
    g_assert_true(step.done && !step.success && step.reward == 0);

    assert_reset_fails(rig.env, "typo", "tasks.jsonl, line 11: \"success\": SyntaxError");
    assert_reset_fails(rig.env, "free", "line 12: \"success\" holds before any action");
}

static void test_conformance(void)
{
    g_autofree char *spec =
        spec_new(WORD("a", "train") WORD("b", "validation") WORD("c", "test"), ",settle_ms=5");
    if (hp_test_has_chromium())
        hp_test_check_web(&hp_site_ops, spec, 3);
}

#define REST "'goal':'g','url':'HERE/','success':'false'}\n"

static const struct Refusal {
    const char *lines, *settings, *message;
} REFUSALS[] = {
    {"\xef\xbb\xbf{" REST "\r\n{'goal':", "", "tasks.jsonl, line 3: "},
    {"\n", "", "has no tasks"},
    {"{'goal':'g','url':'HERE/'}", "", "line 1: \"success\" is missing"},
    {"{'gaol':'g'," REST, "", "unknown key \"gaol\""},
    {"{'values':'a'," REST, "", "\"values\" must be a list"},
    {"{'values':[1]," REST, "", "\"values\" must be a list"},
    {"{'solution':['type A: b']," REST, "", "types \"b\", so add that"},
    {"{" REST "{" REST, "", "line 2: this repeats the task on line 1"},
    {"{'goal':'g','url':'file:///','success':'false'}", "", "must be an http or https address"},
    {"{'goal':'g','url':'https://shop.invalid/','success':'false'}", ",origins=http://shop.invalid",
     "add ,origins=https://shop.invalid:443"},
    {"{" REST, ",origins=https://*.invalid", "is not of the form"},
    {"{" REST, ",origins=https://shop.invalid/demo", "is not of the form"},
    {"{" REST, ",settle_ms=soon", "expected a whole number"},
};

static void test_bad_tasks(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(REFUSALS); i++) {
        g_autofree char *spec = spec_new(REFUSALS[i].lines, REFUSALS[i].settings);
        hp_test_assert_refused(&hp_site_ops, spec, REFUSALS[i].message);
    }
}

/* ---- What it may reach ---- */

static void test_origins(void)
{
    static const struct {
        const char *url, *origin;
        bool is_loopback;
    } rows[] = {
        {"HTTP://LocalHost/a?b", "http://localhost:80", true},
        {"https://[::1]:8", "https://[::1]:8", true},
        {"https://127.0.0.1.invalid/", "https://127.0.0.1.invalid:443", false},
        {.url = "http://localhost@a.invalid/"},
        {"http://a.invalid\\@localhost/%", "http://a.invalid:80", false},
        {.url = "http://a.invalid;b.invalid/"},
        {.url = "http://.invalid/"},
        {.url = "ftp://localhost/"},
        {.url = "blob:http://localhost/1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *origin = hp_origin_dup(rows[i].url);
        g_assert_cmpstr(origin, ==, rows[i].origin);
        g_assert_true(!origin || hp_origin_is_loopback(origin) == rows[i].is_loopback);
    }
}

static bool neighbour_was_called(void)
{
    return poll(&rig.neighbour, 1, 0) > 0;
}

static void test_fence(void)
{
    HpStep step;
    g_autoptr(HpEnvState) state = begin("exits", &step);
    if (!state)
        return;
    g_autofree char *away = g_strconcat("goto ", rig.away, NULL);
    g_autofree char *file = g_strconcat("goto file://", rig.folder, "/tasks.jsonl", NULL);
    const char *const exits[] = {"click link",
                                 "click redirect",
                                 "click tab",
                                 "click pop",
                                 "click post",
                                 "goto /redirect",
                                 away,
                                 file,
                                 "goto javascript:alert(1)",
                                 "goto data:text/html,a"};
    for (size_t i = 0; i < G_N_ELEMENTS(exits); i++)
        hp_test_assert_step(state, exits[i], OUTSIDE);
    hp_test_assert_step(state, "click file", "Nothing changes.");
    hp_test_assert_step(state, "click save", "Nothing changes.");
    hp_test_assert_step(state, "click own tab", "Plain");
    assert_reset_fails(rig.env, "redirect", "leads to no page within the allowed origins");
    g_autoptr(HpEnvState) sneaky = begin("sneaky", &step);
    g_assert_cmpstr(step.observation, ==, "Task: Wait.\nundefined");
    g_assert_false(neighbour_was_called());
}

/* ---- Faults ---- */

static void test_crashes(void)
{
    HpStep step;
    g_autoptr(HpEnvState) state = begin("a", &step);
    if (!state)
        return;
    g_assert_cmpuint(hp_test_kill_processes("--type=renderer"), >, 0);
    assert_step_fails(state, "click Other", "the page crashed");
    g_autoptr(HpEnvState) second = begin("a", &step);
    g_assert_cmpuint(hp_test_kill_processes("--remote-debugging-pipe"), >, 0);
    assert_step_fails(second, "click Other", "the ");
    g_autoptr(HpEnvState) third = begin("faults", &step);
    g_assert_false(hp_test_step(third, "click bare").done); /* a 404 is the agent's own doing */
}

typedef struct {
    HpEnvState *state;
    const char *action;
} Stall;

static void *stall(void *data)
{
    const Stall *one = data;
    assert_step_fails(one->state, one->action, "did not load or answer within 4 s");
    return NULL;
}

/* Meanwhile another episode goes on. Here the neighbour is listed, which shows that it can tell. */
static void test_stalls(void)
{
    if (!hp_test_has_chromium())
        return;
    int port, closed = hp_test_bind(&port);
    g_autofree char *lines = g_strdup_printf(
        TASKS "{'id':'down','goal':'g','url':'http://127.0.0.1:%d/','success':'false'}", port);
    g_autofree char *origins = g_strconcat(",origins=", rig.away, NULL);
    g_autofree char *spec = spec_new(lines, origins);
    g_autoptr(HpEnv) env =
        hp_env_new_with(&hp_site_ops, spec, &(HpEnvSettings){.timeout_seconds = 4}, NULL);
    Stall stalls[] = {{NULL, "click never"}, {NULL, "click spin"}, {NULL, "goto /redirect"}};
    pthread_t threads[G_N_ELEMENTS(stalls)];
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, "a", &step);
    for (size_t i = 0; i < G_N_ELEMENTS(stalls); i++)
        stalls[i].state = hp_test_reset(env, "faults", &step);
    assert_reset_fails(env, "down", "ERR_CONNECTION_REFUSED");
    for (size_t i = 0; i < G_N_ELEMENTS(stalls); i++)
        g_assert_cmpint(pthread_create(&threads[i], NULL, stall, &stalls[i]), ==, 0);
    g_assert_cmpuint(hp_test_follow_expert(state, 2), ==, 2);
    for (size_t i = 0; i < G_N_ELEMENTS(stalls); i++) {
        pthread_join(threads[i], NULL);
        hp_env_state_free(stalls[i].state);
    }
    g_assert_true(neighbour_was_called());
    close(closed);
}

/* What the process that test_kill starts does. */
static int hold_browser(const char *spec)
{
    g_autoptr(HpEnv) env = hp_test_web_open(&hp_site_ops, spec);
    g_autoptr(HpEnvState) state = hp_test_reset(env, "a", &(HpStep){0});
    raise(SIGSTOP);
    return 1;
}

static void test_kill(void)
{
    if (!hp_test_has_chromium())
        return;
    g_autofree char *spec = spec_new(TASKS, ",settle_ms=0");
    GPid pid;
    int status;
    g_assert_true(g_spawn_async(NULL, (char *[]){"/proc/self/exe", "--hold", spec, NULL}, NULL,
                                G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pid, NULL));
    g_assert_true(waitpid(pid, &status, WUNTRACED) == pid && WIFSTOPPED(status));
    g_autoptr(GArray) all = hp_test_list_processes(pid, "");
    g_assert_cmpuint(all->len, >, 3);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    hp_test_await_end(all);
}

static void test_no_browser(void)
{
    g_autofree char *spec = spec_new(TASKS, ""), *usual = g_strdup(g_getenv("HAIRPIN_CHROMIUM"));
    g_autofree char *script = g_build_filename(rig.folder, "browser", NULL);
    g_setenv("HAIRPIN_CHROMIUM", script, TRUE);
    g_setenv("SOME_API_KEY", "secret", TRUE);
    hp_test_assert_refused(&hp_site_ops, spec, "install chromium-headless-shell");
    hp_test_write(rig.folder, "browser", "#!/bin/sh\necho \"${SOME_API_KEY:-no key}\" >&2\n");
    g_assert_cmpint(chmod(script, 0700), ==, 0);
    hp_test_assert_refused(&hp_site_ops, spec,
                           "the browser ended" HP_CHILD_ERRORS_HEADING "no key");
    if (usual)
        g_setenv("HAIRPIN_CHROMIUM", usual, TRUE);
    else
        g_unsetenv("HAIRPIN_CHROMIUM");
}

static void open_neighbour(void)
{
    int port;
    rig.neighbour = (struct pollfd){hp_test_bind(&port), POLLIN, 0};
    g_assert_cmpint(listen(rig.neighbour.fd, 64), ==, 0);
    rig.away = g_strdup_printf("http://127.0.0.1:%d", port);
}

int main(int argc, char **argv)
{
    if (argc == 3 && g_str_equal(argv[1], "--hold"))
        return hold_browser(argv[2]);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/site/no-browser", test_no_browser);
    g_test_add_func("/site/origins", test_origins);
    g_test_add_func("/site/bad-tasks", test_bad_tasks);
    g_test_add_func("/site/controls", test_controls);
    g_test_add_func("/site/requests-and-isolation", test_requests_and_isolation);
    g_test_add_func("/site/long-page", test_long_page);
    g_test_add_func("/site/outcomes", test_outcomes);
    g_test_add_func("/site/fence", test_fence);
    g_test_add_func("/site/crashes", test_crashes);
    g_test_add_func("/site/stalls", test_stalls);
    g_test_add_func("/site/kill", test_kill);
    g_test_add_func("/site/conformance", test_conformance);
    open_neighbour();
    rig.folder = hp_test_scratch_dir();
    rig.server = hp_web_server_start(serve, NULL, NULL);
    rig.origin = hp_web_server_get_origin(rig.server);
    int status = g_test_run();
    rig.is_stopping = true;
    hp_env_free(rig.env);
    hp_web_server_free(rig.server);
    return status;
}
