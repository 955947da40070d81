// Depthwise cross-correlation, accumulated in FP32. One block takes one channel of one target.
//
// Macros: FEATURE_SIZE, KERNEL_SIZE, PAD; HALF (0 or 1); THREADS in a block; STRIP outputs for a thread.

#if HALF
typedef unsigned short Value;

// In PTX because cuda_fp16.h does not come with NVRTC. A host build supplies these two itself.
#ifdef __CUDA_ARCH__
__device__ inline float widen(Value value) {
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value));
    return result;
}
__device__ inline Value narrow(float value) {
    Value result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
    return result;
}
#endif
#else
typedef float Value;
#define widen(value) (value)
#define narrow(value) (value)
#endif

constexpr int TILE_WIDTH = FEATURE_SIZE + 2 * PAD;
constexpr int OUTPUT_SIZE = TILE_WIDTH - KERNEL_SIZE + 1;
constexpr int STRIPS = (OUTPUT_SIZE + STRIP - 1) / STRIP;
constexpr int TILE_HEIGHT = STRIPS * STRIP + KERNEL_SIZE - 1;  // so that the last strip needs no checks

extern "C" __global__ void __launch_bounds__(THREADS)
correlate(const Value* __restrict__ features, const Value* __restrict__ kernels, Value* __restrict__ output) {
    __shared__ float tile[TILE_HEIGHT * TILE_WIDTH];
    __shared__ float taps[KERNEL_SIZE * KERNEL_SIZE];

    const long long plane = blockIdx.x;
    features += plane * FEATURE_SIZE * FEATURE_SIZE;
    kernels += plane * KERNEL_SIZE * KERNEL_SIZE;
    output += plane * OUTPUT_SIZE * OUTPUT_SIZE;

    for (int i = threadIdx.x; i < TILE_HEIGHT * TILE_WIDTH; i += THREADS) {
        const int y = i / TILE_WIDTH - PAD, x = i % TILE_WIDTH - PAD;
        const bool inside = y >= 0 && y < FEATURE_SIZE && x >= 0 && x < FEATURE_SIZE;
        tile[i] = inside ? widen(features[y * FEATURE_SIZE + x]) : 0.0f;
    }
    for (int i = threadIdx.x; i < KERNEL_SIZE * KERNEL_SIZE; i += THREADS) taps[i] = widen(kernels[i]);
    __syncthreads();

    // A thread takes a vertical strip: its outputs share their reads, and neighbors' writes are adjacent.
    for (int item = threadIdx.x; item < STRIPS * OUTPUT_SIZE; item += THREADS) {
        const int top = item / OUTPUT_SIZE * STRIP, x = item % OUTPUT_SIZE;
        float sums[STRIP] = {};
#pragma unroll
        for (int j = 0; j < KERNEL_SIZE; ++j) {
            float column[STRIP + KERNEL_SIZE - 1];
#pragma unroll
            for (int row = 0; row < STRIP + KERNEL_SIZE - 1; ++row)
                column[row] = tile[(top + row) * TILE_WIDTH + x + j];
#pragma unroll
            for (int i = 0; i < KERNEL_SIZE; ++i) {
                const float tap = taps[i * KERNEL_SIZE + j];
#pragma unroll
                for (int row = 0; row < STRIP; ++row) sums[row] += column[row + i] * tap;
            }
        }
#pragma unroll
        for (int row = 0; row < STRIP; ++row)
            if (top + row < OUTPUT_SIZE) output[(top + row) * OUTPUT_SIZE + x] = narrow(sums[row]);
    }
}
