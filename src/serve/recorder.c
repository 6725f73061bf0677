#include "serve/recorder.h"

#include "base/secrets.h"
#include "chat/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct HpRecorder {
    char *path;
    int descriptor;
    pthread_mutex_t lock;
};

HpRecorder *hp_recorder_open(const char *path, GError **error)
{
    int descriptor = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (descriptor < 0) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "cannot record to %s: %s", path,
                    g_strerror(errno));
        return NULL;
    }
    HpRecorder *recorder = g_new(HpRecorder, 1);
    *recorder = (HpRecorder){g_strdup(path), descriptor, PTHREAD_MUTEX_INITIALIZER};
    return recorder;
}

void hp_recorder_free(HpRecorder *recorder)
{
    if (!recorder)
        return;
    close(recorder->descriptor);
    g_free(recorder->path);
    g_free(recorder);
}

/* A full disk or a killed server leaves a part of a line, which must not spoil the next. */
static bool ends_inside_line(int descriptor)
{
    struct stat status;
    char last = '\n';
    return fstat(descriptor, &status) == 0 && status.st_size > 0 &&
           pread(descriptor, &last, 1, status.st_size - 1) == 1 && last != '\n';
}

static bool append_line(const HpRecorder *recorder, const char *text, GError **error)
{
    g_autofree char *line =
        g_strconcat(ends_inside_line(recorder->descriptor) ? "\n" : "", text, "\n", NULL);
    for (size_t size = strlen(line), n_written = 0; n_written < size;) {
        ssize_t n =
            TEMP_FAILURE_RETRY(write(recorder->descriptor, line + n_written, size - n_written));
        if (n < 0)
            return hp_fail(error, HP_ERROR_IO, "cannot record to %s: %s", recorder->path,
                           g_strerror(errno));
        n_written += (size_t)n;
    }
    return true;
}

bool hp_recorder_add(HpRecorder *recorder, const HpRequest *request, const HpResponseChoice *choice,
                     GError **error)
{
    json_t *reply = json_copy((json_t *)choice->message);
    /* Training on a reply that was cut off would teach the model to stop there. */
    if (choice->finish == HP_FINISH_LENGTH)
        json_object_set_new(reply, "weight", json_integer(0));
    g_autoptr(json_t) record = json_pack("{s:O, s:O, s:o}", "messages", request->messages, "tools",
                                         request->tools, "response", reply);
    g_autoptr(json_t) masked = hp_secrets_mask_json_new(record);
    g_autofree char *text = hp_json_spaced_dup(masked);
    pthread_mutex_lock(&recorder->lock);
    bool ok = append_line(recorder, text, error);
    pthread_mutex_unlock(&recorder->lock);
    return ok;
}
