/* The files of a folder or an archive of questions and passages. */
#pragma once

#include "base/lines.h"

#include <stdint.h>

typedef struct {
    char *path;
    bool is_folder;
    char **names; /* of the files in it, sorted */
} HpQaSource;

HpQaSource *hp_qa_source_new(const char *path, GError **error);
void hp_qa_source_free(HpQaSource *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpQaSource, hp_qa_source_free)

bool hp_qa_source_read(const HpQaSource *source, const char *name, HpLineHandler handler,
                       void *data, GError **error);
/* As hp_stamp_file. */
bool hp_qa_source_stamp(const HpQaSource *source, const char *name, uint64_t *stamp,
                        GError **error);

/* An id, which may be written as a string or a whole number; NULL for anything else. */
char *hp_qa_id_dup(const json_t *value);
