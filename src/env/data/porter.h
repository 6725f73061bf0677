/* Porter's stemmer of 1980, with the departures of his reference program, which Lucene follows.
 * Snowball's "porter" and "english" both give other stems. */
#pragma once

#include <glib.h>

/* Stems a lower-case word in place, and returns its new length, which is no greater. */
size_t hp_porter_stem(gunichar *chars, size_t n_chars);
