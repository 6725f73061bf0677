/* The Castagnoli checksum. TensorBoard's records need it, and unlike GLib's digests it keeps up
 * with a disk. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* `crc` is that of the bytes before these, or 0. */
uint32_t hp_crc32c(uint32_t crc, const void *data, size_t size_bytes);
