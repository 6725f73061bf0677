/* Reads the keys of a config.json. After a failure, reading goes on with harmless values, and the
 * first error is kept, so a caller need not check each key. Null counts as absent. */
#pragma once

#include "base/json.h"
#include "model/config.h"

enum { HP_MAX_HEADS = 1024, HP_MAX_WIDTH = 1 << 20 };

typedef struct {
    const json_t *values; /* the decoder's keys, over the family's defaults */
    GError *error;
} HpConfigReader;

/* The whole file. As in Python, it may spell Infinity, which reads as null. */
json_t *hp_config_load(const char *path, size_t flags, GError **error);

void hp_config_fail(HpConfigReader *reader, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);

const json_t *hp_config_get(const HpConfigReader *reader, const char *key);
bool hp_config_flag(const HpConfigReader *reader, const char *key);
/* Numbers above 0. A `fallback` of 0 makes the key required. */
double hp_config_number(HpConfigReader *reader, const char *key, double fallback);
size_t hp_config_size(HpConfigReader *reader, const char *key, size_t fallback, size_t most);
/* The same, but 0 may be given, and is the fallback. */
size_t hp_config_count(HpConfigReader *reader, const char *key, size_t most);
/* Whether the key is a list with that number in it. */
bool hp_config_lists(const HpConfigReader *reader, const char *key, size_t number);

/* Refuses the key if it is there, and neither false nor 0. */
void hp_config_refuse(HpConfigReader *reader, const char *key);
/* Refuses the key if it is there with another value than `supported`. */
void hp_config_require(HpConfigReader *reader, const char *key, const char *supported);

/* ---- Groups of keys that several families have ---- */

/* Sets each layer's mixer from layer_types, where "linear_attention" and "conv" stand for
 * `recurrent`, which is HP_MIXER_NONE if the family has none. False if there is no such list. */
bool hp_config_layer_types(HpConfigReader *reader, HpModelConfig *config, HpMixer recurrent);
/* Every period-th layer gets full attention, and the others `other`. */
void hp_config_alternate(HpModelConfig *config, HpMixer other, size_t period);
/* Reads sliding_window if any layer slides. */
void hp_config_window(HpConfigReader *reader, HpModelConfig *config);
/* Reads how many experts there are and how many are active. Their width is under `width_key`. */
void hp_config_experts(HpConfigReader *reader, HpModelConfig *config, const char *count_key,
                       const char *width_key);

/* One set of rope's settings, which may be NULL. `theta` and `share` are the defaults, and a share
 * of 0 refuses partial rotation. */
HpRopeConfig hp_config_rope_from(HpConfigReader *reader, const json_t *settings, double theta,
                                 double share);
/* Those of a model with one set. */
HpRopeConfig hp_config_rope(HpConfigReader *reader, double share);
