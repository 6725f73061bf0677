/* Downloads one file of known size and hash, going on from where an earlier try stopped. */
#pragma once

#include "base/error.h"
#include "base/progress.h"

typedef struct {
    const char *url, *token; /* the token may be NULL */
    const char *title;       /* for the progress report */
    uint64_t size_bytes;     /* 0 if unknown */
    const char *sha256;      /* in hex; NULL if unknown */
    HpProgress progress;
} HpDownload;

/* Bytes gather in PATH.incomplete, which becomes `path` once it is whole and verified. It is kept
 * after a failure, unless its bytes were wrong. The caller keeps other writers away. */
bool hp_download(const HpDownload *download, const char *path, GError **error);
