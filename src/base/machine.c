#include "base/machine.h"

#include "base/cluster.h"

#include <glib.h>
#include <math.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

/* A cgroup v2 limit is "max", "BYTES" or "QUOTA PERIOD". */
static double read_limit(const char *group, const char *name)
{
    g_autofree char *path = g_build_filename("/sys/fs/cgroup", group, name, NULL);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL) || !g_ascii_isdigit(*text))
        return INFINITY;
    char *rest = NULL;
    double amount = g_ascii_strtod(text, &rest);
    return amount / fmax(g_ascii_strtod(rest, NULL), 1);
}

/* The tightest limit on this process's group and the groups above it. */
static double group_limit(const char *name)
{
    g_autofree char *text = NULL;
    char *group = NULL;
    if (g_file_get_contents("/proc/self/cgroup", &text, NULL, NULL))
        group = strstr(text, "0::/");
    if (!group)
        return INFINITY;
    group += strlen("0::");
    group[strcspn(group, "\n")] = '\0';
    double limit = read_limit(group, name);
    for (char *slash = strrchr(group, '/'); slash; slash = strrchr(group, '/')) {
        *slash = '\0';
        limit = fmin(limit, read_limit(group, name));
    }
    return limit;
}

size_t hp_usable_cores(void)
{
    cpu_set_t allowed;
    double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : (int)g_get_num_processors();
    /* Unless each is bound to cores of its own, the ranks on a host would all take the same. */
    double fair =
        fmax(floor((double)sysconf(_SC_NPROCESSORS_ONLN) / (double)hp_cluster()->n_local), 1);
    return (size_t)fmin(fmin(cores, fair), ceil(group_limit("cpu.max")));
}

size_t hp_usable_memory_bytes(void)
{
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (size_t)fmin(installed / (double)hp_cluster()->n_local, group_limit("memory.max"));
}
