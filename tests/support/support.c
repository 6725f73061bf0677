#include "support/support.h"

#include "base/file.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static char *scratch_root;
static pid_t scratch_owner;

char *hp_test_source_path(const char *relative)
{
    return g_build_filename(HP_SOURCE_DIR, relative, NULL);
}

const char *hp_test_program(void)
{
    const char *named = g_getenv("HAIRPIN_TEST_PROGRAM");
    return named ? named : HP_BUILD_DIR "/hairpin";
}

char *hp_test_data_path(const char *relative)
{
    const char *root = g_getenv("HAIRPIN_DATA");
    if (!root || !*root) {
        g_test_skip("HAIRPIN_DATA is not set");
        return NULL;
    }
    return g_build_filename(root, relative, NULL);
}

bool hp_test_skip_if_sanitized(G_GNUC_UNUSED const char *shorter)
{
#ifdef __SANITIZE_ADDRESS__
    g_test_skip_printf("slow under sanitizers, where %s runs the same code", shorter);
    return true;
#else
    return false;
#endif
}

static void remove_scratch(void)
{
    if (getpid() == scratch_owner)
        hp_remove_tree(scratch_root, NULL);
}

char *hp_test_scratch_dir(void)
{
    if (!scratch_root) {
        scratch_root = g_dir_make_tmp("hairpin-test-XXXXXX", NULL);
        g_assert_nonnull(scratch_root);
        scratch_owner = getpid();
        g_assert_cmpint(atexit(remove_scratch), ==, 0);
    }
    char *path = g_build_filename(scratch_root, "XXXXXX", NULL);
    g_assert_nonnull(g_mkdtemp(path));
    return path;
}

int hp_test_bind(int *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int bound = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    g_assert_cmpint(bind(bound, (struct sockaddr *)&address, size), ==, 0);
    g_assert_cmpint(getsockname(bound, (struct sockaddr *)&address, &size), ==, 0);
    *port = ntohs(address.sin_port);
    return bound;
}
