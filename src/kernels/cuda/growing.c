#include "kernels/cuda/growing.h"

#include <stdatomic.h>

static atomic_size_t promised_bytes;

static CUmemAllocationProp device_memory(void)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, hp_cuda.gpu}};
}

static size_t in_whole_pages(size_t size_bytes)
{
    CUmemAllocationProp kind = device_memory();
    size_t page_bytes = 0;
    HP_CU(cuMemGetAllocationGranularity, &page_bytes, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    return hp_round_up(size_bytes, page_bytes);
}

HpGrowing *hp_growing_new(size_t most_bytes)
{
    int is_supported = 0;
    HP_CU(cuDeviceGetAttribute, &is_supported,
          CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, hp_cuda.gpu);
    if (!is_supported)
        return NULL;
    most_bytes = in_whole_pages(most_bytes);
    CUdeviceptr start = 0;
    if (hp_cuda.cuMemAddressReserve(&start, most_bytes, 0, 0, 0) != CUDA_SUCCESS)
        return NULL;
    HpGrowing *growing = g_new(HpGrowing, 1);
    *growing = (HpGrowing){(char *)start, 0, most_bytes, g_array_new(FALSE, FALSE, sizeof(size_t))};
    promised_bytes += most_bytes;
    return growing;
}

void hp_growing_free(HpGrowing *growing)
{
    CUdeviceptr address = (CUdeviceptr)growing->start;
    for (size_t i = 0; i < growing->parts->len; i++) {
        size_t size_bytes = g_array_index(growing->parts, size_t, i);
        HP_CU(cuMemUnmap, address, size_bytes);
        address += size_bytes;
    }
    HP_CU(cuMemAddressFree, (CUdeviceptr)growing->start, growing->most_bytes);
    promised_bytes -= growing->most_bytes - growing->size_bytes;
    g_array_unref(growing->parts);
    g_free(growing);
}

/* It grows by at least an eighth, since each mapping takes the driver a while. */
void hp_growing_extend(HpGrowing *growing, size_t size_bytes)
{
    g_assert(size_bytes <= growing->most_bytes);
    size_t wanted = in_whole_pages(MAX(size_bytes, growing->size_bytes + growing->size_bytes / 8));
    size_t added = MIN(wanted, growing->most_bytes) - growing->size_bytes;
    CUdeviceptr address = (CUdeviceptr)(growing->start + growing->size_bytes);
    CUmemAllocationProp kind = device_memory();
    CUmemGenericAllocationHandle memory = 0;
    HP_CU(cuMemCreate, &memory, added, &kind, 0);
    HP_CU(cuMemMap, address, added, 0, memory, 0);
    HP_CU(cuMemRelease, memory); /* it lives on until it is unmapped */
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    HP_CU(cuMemSetAccess, address, added, &access, 1);
    g_array_append_val(growing->parts, added);
    growing->size_bytes += added;
    promised_bytes -= added;
}

size_t hp_growing_promised_bytes(void)
{
    return promised_bytes;
}
