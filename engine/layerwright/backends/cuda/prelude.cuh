// What generated kernels share. Every block has THREADS threads.

typedef unsigned u32;
#define THREADS 256u
#define WARPS 8u
#define LANE (threadIdx.x % 32u)
#define WARP (threadIdx.x / 32u)

__device__ inline int to_bfloat16(float x) {
    u32 bits = (u32)__float_as_int(x);
    return x == x ? (int)((bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16) : 0x7FC0;
}

__device__ inline float combine_sum(float a, float b) { return a + b; }
__device__ inline float combine_max(float a, float b) { return a < b ? b : a; }

// The sum or the largest of a warp's values, in every lane.
template <float (*combine)(float, float)>
__device__ inline float across_warp(float value) {
    for (int distance = 16; distance; distance /= 2) value = combine(value, __shfl_xor_sync(0xFFFFFFFFu, value, distance));
    return value;
}

// The whole block computes one square tile, of side 16 * SIDE, of the sum over k of left(m, k) * right(k, n).
// The flags say whether neighbours along k lie together in memory, so that loads coalesce.
template <u32 SIDE, bool LEFT_ALONG_K, bool RIGHT_ALONG_K, class Left, class Right, class Store>
__device__ inline void product_tile(u32 m0, u32 n0, u32 rows, u32 columns, u32 k0, u32 k1, Left left, Right right, Store store) {
    const u32 WIDTH = 16 * SIDE, DEPTH = 16, x = threadIdx.x % 16, y = threadIdx.x / 16;
    __shared__ float lefts[DEPTH][WIDTH + 1], rights[DEPTH][WIDTH + 1];
    float sums[SIDE][SIDE] = {};
    for (u32 first = k0; first < k1; first += DEPTH) {
#pragma unroll
        for (u32 pass = 0; pass < SIDE; pass++) {
            u32 i = pass * THREADS + threadIdx.x;
            u32 k = LEFT_ALONG_K ? i % DEPTH : i / WIDTH, m = LEFT_ALONG_K ? i / DEPTH : i % WIDTH;
            lefts[k][m] = m0 + m < rows && first + k < k1 ? left(m0 + m, first + k) : 0.0f;
            u32 n = RIGHT_ALONG_K ? i / DEPTH : i % WIDTH;
            k = RIGHT_ALONG_K ? i % DEPTH : i / WIDTH;
            rights[k][n] = n0 + n < columns && first + k < k1 ? right(first + k, n0 + n) : 0.0f;
        }
        __syncthreads();
#pragma unroll
        for (u32 k = 0; k < DEPTH; k++)
#pragma unroll
            for (u32 i = 0; i < SIDE; i++)
#pragma unroll
                for (u32 j = 0; j < SIDE; j++) sums[i][j] += lefts[k][y + 16 * i] * rights[k][x + 16 * j];
        __syncthreads();
    }
#pragma unroll
    for (u32 i = 0; i < SIDE; i++)
#pragma unroll
        for (u32 j = 0; j < SIDE; j++) {
            u32 m = m0 + y + 16 * i, n = n0 + x + 16 * j;
            if (m < rows && n < columns) store(m, n, sums[i][j]);
        }
}

// The whole block computes a whole product, whose results all its threads can then read.
template <u32 SIDE, bool LEFT_ALONG_K, bool RIGHT_ALONG_K, class Left, class Right, class Store>
__device__ inline void block_product(u32 rows, u32 columns, u32 depth, Left left, Right right, Store store) {
    for (u32 m = 0; m < rows; m += 16 * SIDE)
        for (u32 n = 0; n < columns; n += 16 * SIDE)
            product_tile<SIDE, LEFT_ALONG_K, RIGHT_ALONG_K>(m, n, rows, columns, 0, depth, left, right, store);
    __syncthreads();
}
