/* The GPU's memory: one range of addresses, handed out in order and reused only once all is free.
 * Under ASan, the gap after each allocation is poisoned. */
#include "emulation.h"

#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 256, GAP_BYTES = 4096, DIRTY_BYTES = 64 << 10, GPU_PAGE_BYTES = 2 << 20 };
static const size_t range_bytes = (size_t)1 << 37;

typedef struct {
    char *start;
    size_t size_bytes;
    bool is_live;
    size_t reserved_bytes; /* of addresses, if size_bytes is only what has been mapped */
} Allocation;

static char *range;
static size_t used_bytes, taken_bytes, n_live, n_dirtied;
static GArray *allocations; /* by address */

static size_t round_up(size_t n, size_t to)
{
    return (n + to - 1) / to * to;
}

static size_t cost_bytes(size_t size_bytes)
{
    return round_up(size_bytes, size_bytes > GPU_PAGE_BYTES / 2 ? GPU_PAGE_BYTES : 512);
}

size_t memory_free_bytes(void)
{
    size_t all = setting("EMULATED_BYTES", 8000000000);
    return all - MIN(all, taken_bytes);
}

static void map_range(void)
{
    range = mmap(range, range_bytes, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (range ? MAP_FIXED : 0), -1, 0);
    g_assert(range != MAP_FAILED);
}

static void *add_allocation(size_t size_bytes, size_t reserved_bytes)
{
    if (!range) {
        map_range();
        allocations = g_array_new(FALSE, FALSE, sizeof(Allocation));
    }
    if (reserved_bytes)
        used_bytes = round_up(used_bytes, MAPPING_BYTES);
    Allocation allocation = {range + used_bytes, size_bytes, true, reserved_bytes};
    used_bytes += round_up(size_bytes + reserved_bytes, ALIGNMENT) + GAP_BYTES;
    g_assert(used_bytes <= range_bytes);
    n_live++;
    g_array_append_val(allocations, allocation);
    return allocation.start;
}

void *memory_alloc(size_t size_bytes)
{
    if (cost_bytes(size_bytes) > memory_free_bytes())
        return NULL;
    char *start = add_allocation(size_bytes, 0);
    taken_bytes += cost_bytes(size_bytes);
    ASAN_POISON_MEMORY_REGION(start + size_bytes, GAP_BYTES);
    return start;
}

void *memory_reserve(size_t size_bytes)
{
    return add_allocation(0, size_bytes);
}

/* The last that starts at or before the address; NULL if that is not live. */
static Allocation *find(const void *address)
{
    size_t low = 0, high = allocations ? allocations->len : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)g_array_index(allocations, Allocation, middle).start <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    Allocation *allocation = low > 0 ? &g_array_index(allocations, Allocation, low - 1) : NULL;
    return allocation && allocation->is_live ? allocation : NULL;
}

void memory_map(void *start, size_t size_bytes)
{
    Allocation *allocation = find(start);
    if (!allocation || start != allocation->start + allocation->size_bytes ||
        allocation->size_bytes + size_bytes > allocation->reserved_bytes)
        breach("%zu bytes are mapped at %p, which is not the next free address", size_bytes, start);
    allocation->size_bytes += size_bytes;
    taken_bytes += size_bytes;
    g_assert(mprotect(start, MAPPING_BYTES, PROT_WRITE) == 0);
    memset(start, 0xff, MAPPING_BYTES);
    g_assert(mprotect(start, MAPPING_BYTES, PROT_NONE) == 0);
}

void memory_unmap(void *start, size_t size_bytes)
{
    Allocation *allocation = find(start);
    g_assert(allocation && allocation->reserved_bytes && size_bytes <= allocation->size_bytes);
    allocation->size_bytes -= size_bytes;
    taken_bytes -= size_bytes;
}

void memory_free(void *memory)
{
    Allocation *allocation = find(memory);
    if (!allocation || allocation->start != memory)
        breach("%p is freed, but is no allocation", memory);
    if (allocation->reserved_bytes && allocation->size_bytes)
        breach("the addresses at %p are freed while they are mapped", memory);
    allocation->is_live = false;
    taken_bytes -= cost_bytes(allocation->size_bytes);
    ASAN_UNPOISON_MEMORY_REGION(allocation->start + allocation->size_bytes, GAP_BYTES);
    if (--n_live > 0)
        return;
    map_range();
    g_array_set_size(allocations, 0);
    used_bytes = n_dirtied = 0;
}

void memory_check(const void *start, size_t size_bytes)
{
    const Allocation *allocation = find(start);
    if (!allocation ||
        (uintptr_t)start - (uintptr_t)allocation->start + size_bytes > allocation->size_bytes)
        breach("%zu bytes at %p are not in the GPU's memory", size_bytes, start);
}

void memory_check_arguments(const char *kernel, const void *args, size_t size_bytes)
{
    for (size_t offset = 0; offset < size_bytes; offset += sizeof(uintptr_t)) {
        uintptr_t word;
        memcpy(&word, (const char *)args + offset, sizeof word);
        unsigned char is_resident;
        if (word - (uintptr_t)range < range_bytes)
            memory_check((void *)word, 0);
        else if (word >> 40 != 0 && word >> 48 == 0 &&
                 mincore((void *)(word & ~(uintptr_t)0xfff), 1, &is_resident) == 0)
            breach("%s is given a pointer to the host's memory", kernel);
    }
}

/* New memory isn't cleared, so its start is filled with NaN. Addresses without memory stay shut. */
void memory_set_open(bool is_open)
{
    if (used_bytes == 0)
        return;
    g_assert(mprotect(range, used_bytes, is_open ? PROT_READ | PROT_WRITE : PROT_NONE) == 0);
    for (; is_open && n_dirtied < allocations->len; n_dirtied++) {
        Allocation allocation = g_array_index(allocations, Allocation, n_dirtied);
        memset(allocation.start, 0xff, MIN(allocation.size_bytes, DIRTY_BYTES));
    }
    for (size_t i = 0; is_open && i < allocations->len; i++) {
        Allocation allocation = g_array_index(allocations, Allocation, i);
        if (allocation.size_bytes < allocation.reserved_bytes)
            g_assert(mprotect(allocation.start + allocation.size_bytes,
                              allocation.reserved_bytes - allocation.size_bytes, PROT_NONE) == 0);
    }
}

/* Whole pages are dropped instead, so that a plan of many gigabytes takes none of the host's. */
void memory_zero(void *start, size_t size_bytes)
{
    memory_check(start, size_bytes);
    size_t n_before = MIN(size_bytes, -(uintptr_t)start % DIRTY_BYTES);
    size_t n_dropped = (size_bytes - n_before) / DIRTY_BYTES * DIRTY_BYTES;
    char *dropped = (char *)start + n_before;
    memset(start, 0, n_before);
    g_assert(n_dropped == 0 || madvise(dropped, n_dropped, MADV_DONTNEED) == 0);
    memset(dropped + n_dropped, 0, size_bytes - n_before - n_dropped);
}
