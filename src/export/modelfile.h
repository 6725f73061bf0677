/* The Modelfile from which `ollama create` imports a GGUF export. */
#pragma once

#include "export/gguf.h"

/* For HP_GGUF_FILE in the same folder. The template's default system text can't end or add to the
 * Modelfile's commands or the Go template's actions, whatever it spells. */
char *hp_modelfile_dup(const HpModel *model, const HpGgufOptions *options);
