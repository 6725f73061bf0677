/* The JSON protocol, as one conversation with a server. */
#include "env/protocol.h"
#include "kitchen.h"
#include "play.h"

#include <string.h>

/* Written with ' for ", and with * for any text in a reply. */
static const struct {
    const char *request, *reply;
} conversation[] = {
    {"{'op':'tasks','split':'train'}",
     "{'tasks':['train/heat-1/trial'],'kinds':{'train/heat-1/trial':'heat'},'instruction':'*',"
     "'max_turns':30,'distinct_tasks':true}"},
    {"{'op':'tasks','split':'dev'}", "{'error':'*train, validation, test, valid_unseen'}"},
    {"{'op':'step','action':'look'}", "{'error':'there is no episode*'}"},
    {"{'op':'reset','task':'train/heat-1/trial','seed':7}\r",
     "{'observation':'-= Welcome*=-\\n\\nYou*','actions':['go to countertop 1',*,'look'],"
     "'reward':0.0,'done':false,'success':false,'distance':7,'expert':['go to fridge 1',*],"
     "'goal':'*apple*'}"},
    {"{'op':'step','action':'go to fridge 1'}", "*'distance':6,'expert':['open fridge 1']}"},
    {"{'op':'snapshot'}",
     "{'snapshot':{'task':'train/heat-1/trial','seed':7,'actions':['go to fridge 1']}}"},
    {"{'op':'restore','snapshot':1}", "{'error':'the request needs a *'}"},
    {"", "{'error':'the request is not JSON: *'}"},
    {"{'op':'step','action':'\xe2\x82'}", "{'error':'the request is not JSON: *'}"},
    {"[1]", "{'error':'the request needs a string \\'op\\''}"},
    {"{'op':'fly'}", "{'error':'unknown op \\'fly\\'*'}"},
    {"{'op':'step','action':3}", "{'error':'the request needs a string \\'action\\''}"},
    {"{'op':'reset','task':'x'}", "{'error':'alfworld has no task \\'x\\''}"},
    {"{'op':'reset','task':'train/heat-1/trial','seed':'1'}", "{'error':'*must be an integer'}"},
    {"{'op':'step','action':'fly'}", "{'observation':'Nothing happens.',*'distance':6,*}"},
    {"{'op':'step','action':'open fridge 1'}", "*'distance':5,*"},
    {"{'op':'step','action':'take apple 1 from fridge 1'}", "*'distance':4,*"},
    {"{'op':'step','action':'go to microwave 1'}", "*'distance':3,*"},
    {"{'op':'step','action':'heat apple 1 with microwave 1'}", "*'distance':2,*"},
    {"{'op':'step','action':'go to countertop 1'}", "*'distance':1,*"},
    {"{'op':'step','action':'move apple 1 to countertop 1'}",
     "*'reward':1.0,'done':true,'success':true,'distance':0}"},
    {"{'op':'step','action':'look'}", "{'error':'the episode has ended*'}"},
    {"{'op':'reset','task':'train/heat-1/trial'}", "*'distance':7,*"},
    {"{'op':'restore','snapshot':{'task':'train/heat-1/trial','actions':['go to fridge 1']}}",
     "{}"},
    {"{'op':'step','action':'open fridge 1'}", "*'distance':5,*"},
};

static void test_conversation(void)
{
    g_autofree char *spec = hp_test_kitchens_spec();
    g_autoptr(HpEnv) env = hp_test_env_open(spec);
    g_autoptr(HpEnvServer) server = hp_env_server_new(env);
    for (size_t i = 0; i < G_N_ELEMENTS(conversation); i++) {
        g_autofree char *request = g_strdelimit(g_strdup(conversation[i].request), "'", '"');
        g_autofree char *pattern = g_strdelimit(g_strdup(conversation[i].reply), "'", '"');
        g_autofree char *reply = hp_env_server_answer(server, request, strlen(request));
        if (!g_pattern_match_simple(pattern, reply))
            g_test_fail_printf("%s was answered with %s", request, reply);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/protocol/conversation", test_conversation);
    return g_test_run();
}
