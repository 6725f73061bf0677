/* cuBLAS's calls, for the one kind of product that hairpin asks of it. */
#include "base/bf16.h"
#include "emulation.h"

#include <cublas_v2.h>

struct cublasContext {
    Stream *stream;
    void *workspace;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    require_context();
    *handle = g_new0(struct cublasContext, 1);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    require_context();
    g_free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(G_GNUC_UNUSED cublasStatus_t status)
{
    return "an emulated error";
}

/* It also goes back to cuBLAS's own workspace. */
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    *handle = (struct cublasContext){streamId, NULL};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes)
{
    if ((uintptr_t)workspace % 256 != 0)
        return CUBLAS_STATUS_INVALID_VALUE;
    memory_check(workspace, workspaceSizeInBytes);
    handle->workspace = workspace;
    return CUBLAS_STATUS_SUCCESS;
}

/* Column-major, with `pitch` elements from one column to the next. */
typedef struct {
    const uint16_t *data;
    size_t pitch;
    bool is_transposed;
} Operand;

typedef struct {
    Operand a, b;
    float *c;
    size_t c_pitch, m, n, k;
    float alpha, beta;
} Product;

/* Reads op(operand), which is rows x cols, into column-major floats. */
static float *widen(Operand operand, size_t rows, size_t cols)
{
    size_t row_step = operand.is_transposed ? operand.pitch : 1,
           col_step = operand.is_transposed ? 1 : operand.pitch;
    memory_check(operand.data,
                 ((rows - 1) * row_step + (cols - 1) * col_step + 1) * sizeof *operand.data);
    float *wide = g_new(float, rows *cols);
    for (size_t col = 0; col < cols; col++)
        for (size_t row = 0; row < rows; row++)
            wide[col * rows + row] =
                hp_bf16_to_float(operand.data[row * row_step + col * col_step]);
    return wide;
}

/* cuBLAS picks its method by the shape, so here too the order of a sum depends on n. With a beta of
 * 0, c is not read. */
static void run_product(const void *args)
{
    const Product *p = args;
    g_assert(p->k > 0);
    memory_check(p->c, ((p->n - 1) * p->c_pitch + p->m) * sizeof *p->c);
    g_autofree float *a = widen(p->a, p->m, p->k), *b = widen(p->b, p->k, p->n),
                     *sums = g_new(float, p->m);
    size_t n_dropped = has_fault("product");
    for (size_t col = 0; col < p->n; col++) {
        memset(sums, 0, p->m * sizeof *sums);
        for (size_t term = n_dropped; term < p->k; term++) {
            size_t i = (term + p->n) % p->k;
            for (size_t row = 0; row < p->m; row++)
                sums[row] += a[i * p->m + row] * b[col * p->k + i];
        }
        float *c = p->c + col * p->c_pitch;
        for (size_t row = 0; row < p->m; row++)
            c[row] = p->alpha * sums[row] + (p->beta == 0 ? 0 : p->beta * c[row]);
    }
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo)
{
    if (Atype != CUDA_R_16BF || Btype != CUDA_R_16BF || Ctype != CUDA_R_32F ||
        computeType != CUBLAS_COMPUTE_32F || algo != CUBLAS_GEMM_DEFAULT)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (m < 1 || n < 1 || k < 1 || lda < (transa == CUBLAS_OP_N ? m : k) ||
        ldb < (transb == CUBLAS_OP_N ? k : n) || ldc < m)
        return CUBLAS_STATUS_INVALID_VALUE;
    if (handle->stream && stream_is_capturing(handle->stream) && !handle->workspace)
        breach("cuBLAS is captured without a workspace, and would allocate inside the graph");
    Product product = {{A, lda, transa != CUBLAS_OP_N},
                       {B, ldb, transb != CUBLAS_OP_N},
                       C,
                       ldc,
                       m,
                       n,
                       k,
                       *(const float *)alpha,
                       *(const float *)beta};
    stream_add(handle->stream, run_product, &product, sizeof product);
    return CUBLAS_STATUS_SUCCESS;
}
