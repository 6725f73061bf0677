#include "env/swe/sandbox.h"

#include "base/child.h"
#include "base/json.h"
#include "base/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WATCH_SECONDS 0.05
enum { SETUP_SECONDS = 600, MB = 1 << 20, SCRATCH_MB = 256 };

/* The descriptors of a script, from 3 up. */
enum { INFO, FIRST_INPUT, SECOND_INPUT, PRODUCT, N_FILES };

/* Not all of /usr, since containers keep their own programs and data in /usr/local and /usr/src. */
static const char *const SYSTEM[] = {
    "/usr/bin",          "/usr/sbin",        "/usr/lib", "/usr/lib64", "/usr/libexec",
    "/usr/share",        "/usr/include",     "/bin",     "/sbin",      "/lib",
    "/etc/alternatives", "/etc/ld.so.cache", "/lib64",
};

/* bubblewrap itself gets no other variables, because a script can read those of its first process.
 * Git is told to know the copy's files by size and time, or it would read them all again. */
static const char *const VARIABLES[] = {
    "PATH=/runtime/bin:/usr/bin:/bin",
    "HOME=/tmp",
    "USER=agent",
    "LANG=C.UTF-8",
    "PAGER=cat",
    "MANPAGER=cat",
    "LESS=-R",
    "PIP_PROGRESS_BAR=off",
    "TQDM_DISABLE=1",
    "PYTHONPATH=/testbed:/testbed/src:/testbed/lib",
    "PYTHONDONTWRITEBYTECODE=1",
    "PYTHONHASHSEED=0",
    "PYTHONUNBUFFERED=1",
    "GIT_CONFIG_COUNT=4",
    "GIT_CONFIG_KEY_0=core.checkStat",
    "GIT_CONFIG_VALUE_0=minimal",
    "GIT_CONFIG_KEY_1=core.trustctime",
    "GIT_CONFIG_VALUE_1=false",
    "GIT_CONFIG_KEY_2=user.name",
    "GIT_CONFIG_VALUE_2=agent",
    "GIT_CONFIG_KEY_3=user.email",
    "GIT_CONFIG_VALUE_3=agent@localhost",
    NULL,
};

/* The limit on data only stops a process that outruns the watch. */
#define PROLOGUE                                                                                   \
    "ulimit -c 0 -d %zu || :\n"                                                                    \
    "begin() { echo; }\n"                                                                          \
    "cp -RP --preserve=mode,timestamps /tree/. /testbed\n"

struct HpSandbox {
    size_t memory_mb, disk_mb;
    glob_t packages; /* the system's Python packages, which could be fixed releases of the tree */
    sem_t free_cores;
};

HpSandbox *hp_sandbox_new(size_t memory_mb, size_t disk_mb, GError **error)
{
    g_autofree char *program = g_find_program_in_path("bwrap");
    if (!program) {
        g_set_error(
            error, HP_ERROR, HP_ERROR_UNSUPPORTED,
            "swe runs nothing outside a sandbox, and bubblewrap's bwrap is not on the path");
        return NULL;
    }
    HpSandbox *sandbox = g_new(HpSandbox, 1);
    *sandbox = (HpSandbox){.memory_mb = memory_mb, .disk_mb = disk_mb};
    glob("{/usr,}/lib{,64}/python*/*-packages", GLOB_BRACE, NULL, &sandbox->packages);
    sem_init(&sandbox->free_cores, 0, (unsigned)hp_usable_cores());
    return sandbox;
}

void hp_sandbox_free(HpSandbox *sandbox)
{
    if (!sandbox)
        return;
    globfree(&sandbox->packages);
    sem_destroy(&sandbox->free_cores);
    g_free(sandbox);
}

static bool is_within(const char *folder, const char *path)
{
    g_autofree char *outer = realpath(folder, NULL);
    g_autofree char *inner = realpath(path, NULL);
    return outer && inner && g_str_has_prefix(inner, outer) &&
           (!outer[1] || strchr("/", inner[strlen(outer)]));
}

bool hp_sandbox_shows(const char *tree, const char *runtime, const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SYSTEM); i++)
        if (is_within(SYSTEM[i], path))
            return true;
    return is_within(tree, path) || is_within(runtime, path);
}

void hp_sandbox_result_free(HpSandboxResult *result)
{
    if (!result)
        return;
    g_string_free(result->output, TRUE);
    g_bytes_unref(result->product);
    g_free(result);
}

/* ---- Starting ---- */

static void add_memory_folder(GStrvBuilder *argv, const char *path, size_t size_mb)
{
    g_autofree char *size = g_strdup_printf("%zu", size_mb * MB);
    g_strv_builder_add_many(argv, "--size", size, "--tmpfs", path, NULL);
}

static char **argv_new(const HpSandbox *sandbox, const HpSandboxJob *job)
{
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();
    g_strv_builder_add_many(argv, "bwrap", "--unshare-all", "--unshare-user", "--disable-userns",
                            "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL", "--hostname",
                            "sandbox", "--die-with-parent", "--new-session", "--info-fd", "3",
                            NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(SYSTEM); i++)
        g_strv_builder_add_many(argv, "--ro-bind-try", SYSTEM[i], SYSTEM[i], NULL);
    for (size_t i = 0; i < sandbox->packages.gl_pathc; i++)
        g_strv_builder_add_many(argv, "--tmpfs", sandbox->packages.gl_pathv[i], "--remount-ro",
                                sandbox->packages.gl_pathv[i], NULL);
    g_strv_builder_add_many(argv, "--ro-bind", job->tree, "/tree", "--ro-bind", job->runtime,
                            "/runtime", "--proc", "/proc", "--dev", "/dev", NULL);
    add_memory_folder(argv, "/testbed", sandbox->disk_mb);
    add_memory_folder(argv, "/tmp", SCRATCH_MB);
    add_memory_folder(argv, "/run", SCRATCH_MB);
    add_memory_folder(argv, "/dev/shm", SCRATCH_MB);
    g_autofree char *script =
        g_strdup_printf(PROLOGUE "%s", 2 * sandbox->memory_mb * 1024, job->script);
    g_strv_builder_add_many(argv, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir",
                            "/testbed", "/bin/bash", "--norc", "-eo", "pipefail", "-c", script,
                            "hairpin", NULL);
    if (job->arguments)
        g_strv_builder_addv(argv, (const char **)job->arguments);
    return g_strv_builder_end(argv);
}

/* A file in memory that can't grow. It holds `bytes`, or else has room for size_bytes. */
static int open_file(GBytes *bytes, size_t size_bytes)
{
    const void *data = bytes ? g_bytes_get_data(bytes, &size_bytes) : NULL;
    int file = memfd_create("hairpin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0 && (ftruncate(file, (off_t)size_bytes) != 0 ||
                      (data && pwrite(file, data, size_bytes, 0) != (ssize_t)size_bytes) ||
                      fcntl(file, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK) != 0)) {
        close(file);
        return -1;
    }
    return file;
}

/* What was written to such a file. Its writer shares our place in it. */
static GBytes *written_new(int file)
{
    size_t size_bytes = (size_t)CLAMP(lseek(file, 0, SEEK_CUR), 0, HP_SANDBOX_PRODUCT_MB * MB);
    char *data = g_malloc(size_bytes + 1);
    ssize_t n = pread(file, data, size_bytes, 0);
    return g_bytes_new_take(data, (size_t)MAX(n, 0));
}

/* ---- Watching ---- */

/* The sandbox's own /proc, which lists just its processes. */
static GDir *open_processes(int info_file, char **path, GError **error)
{
    g_autoptr(GBytes) text = written_new(info_file);
    g_autoptr(json_t) info =
        hp_json_parse(g_bytes_get_data(text, NULL), g_bytes_get_size(text), NULL);
    *path = g_strdup_printf("/proc/%.0f/root/proc", hp_json_get_number(info, "child-pid"));
    return g_dir_open(*path, 0, error);
}

static HpSandboxEnd check_usage(const HpSandbox *sandbox, int info_file)
{
    g_autofree char *folder = NULL;
    g_autoptr(GDir) processes = open_processes(info_file, &folder, NULL);
    size_t n_processes = 0, n_pages = 0;
    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        if (!g_ascii_isdigit(*name))
            continue;
        if (++n_processes > HP_SANDBOX_MAX_PROCESSES)
            return HP_SANDBOX_CROWDED;
        g_autofree char *path = g_build_filename(folder, name, "statm", NULL);
        g_autofree char *sizes = NULL;
        if (g_file_get_contents(path, &sizes, NULL, NULL))
            n_pages += strtoul(sizes + strcspn(sizes, " "), NULL, 10);
    }
    bool is_over = n_pages * (size_t)sysconf(_SC_PAGESIZE) > sandbox->memory_mb * MB;
    return is_over ? HP_SANDBOX_OUT_OF_MEMORY : HP_SANDBOX_DONE;
}

static HpSandboxEnd watch(const HpSandbox *sandbox, const HpSandboxJob *job, HpChild *child,
                          int info_file, GString *output)
{
    int64_t deadline = hp_deadline_in(job->seconds), next_check = hp_deadline_in(WATCH_SECONDS);
    for (;;) {
        char piece[1 << 14];
        ssize_t n = hp_child_read(child, piece, sizeof piece, next_check, NULL);
        int status = 0;
        if (n == 0 && !hp_child_wait(child, deadline, &status, NULL))
            return HP_SANDBOX_TIMED_OUT;
        if (n == 0)
            return status == 0 ? HP_SANDBOX_DONE : HP_SANDBOX_FAILED;
        g_string_append_len(output, piece, MAX(n, 0));
        if (output->len > job->max_output_bytes) {
            g_string_truncate(output, job->max_output_bytes);
            return HP_SANDBOX_FLOODED;
        }
        int64_t now = g_get_monotonic_time();
        if (now < next_check)
            continue;
        HpSandboxEnd end = now > deadline ? HP_SANDBOX_TIMED_OUT : check_usage(sandbox, info_file);
        if (end != HP_SANDBOX_DONE)
            return end;
        next_check = hp_deadline_in(WATCH_SECONDS);
    }
}

static HpSandboxResult *run(const HpSandbox *sandbox, const HpSandboxJob *job, const int *files,
                            GError **error)
{
    g_auto(GStrv) argv = argv_new(sandbox, job);
    HpChildSetup setup = {(const char **)argv, VARIABLES, "/", .shared = files,
                          .n_shared = N_FILES};
    g_autoptr(HpChild) child = hp_child_start(&setup, error);
    if (!child)
        return NULL;
    char begun;
    if (hp_child_read(child, &begun, 1, hp_deadline_in(SETUP_SECONDS), NULL) != 1) {
        hp_child_wait(child, hp_deadline_in(1), NULL, NULL);
        g_autofree char *cause = hp_child_errors_dup(child);
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "the sandbox of %s did not start%s%s", job->tree,
                    *cause ? HP_CHILD_ERRORS_HEADING : "", cause);
        return NULL;
    }
    HpSandboxResult *result = g_new0(HpSandboxResult, 1);
    result->output = g_string_new(NULL);
    result->end = watch(sandbox, job, child, files[INFO], result->output);
    if (result->end == HP_SANDBOX_DONE)
        result->product = written_new(files[PRODUCT]);
    return result;
}

HpSandboxResult *hp_sandbox_run(HpSandbox *sandbox, const HpSandboxJob *job, GError **error)
{
    while (sem_wait(&sandbox->free_cores) != 0)
        continue;
    int files[N_FILES] = {open_file(NULL, 4096), open_file(job->inputs[0], 0),
                          open_file(job->inputs[1], 0),
                          open_file(NULL, HP_SANDBOX_PRODUCT_MB * MB)};
    bool are_open = true;
    for (size_t i = 0; i < N_FILES; i++)
        are_open &= files[i] >= 0;
    HpSandboxResult *result = are_open ? run(sandbox, job, files, error) : NULL;
    if (!are_open)
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "the sandbox's files: %s", g_strerror(errno));
    for (size_t i = 0; i < N_FILES; i++)
        if (files[i] >= 0)
            close(files[i]);
    sem_post(&sandbox->free_cores);
    return result;
}
