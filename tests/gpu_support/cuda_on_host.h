// Lets g++ compile our .cu files unchanged. Where a file has barriers, a block's threads are fibres that
// take turns from one barrier to the next, so a missing barrier reads shared memory that is not yet written.
#include <math.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static

struct Index {
    unsigned x, y;
};
static Index threadIdx, blockIdx, blockDim;

#ifdef __aarch64__
typedef __fp16 Half;
#else
typedef _Float16 Half;
#endif
static float widen(unsigned short bits) { return __builtin_bit_cast(Half, bits); }
static unsigned short narrow(float value) { return __builtin_bit_cast(unsigned short, (Half)value); }

static ucontext_t scheduler, fibres[1024];
static char stacks[1024][16384];
static void (*body)(void**);
static void** arguments;
static unsigned blocks_finished[1024];

static void __syncthreads() { swapcontext(&fibres[threadIdx.x], &scheduler); }

static void run_fibre() {
    for (;;) {
        body(arguments);
        ++blocks_finished[threadIdx.x];
        __syncthreads();
    }
}

// Returns false if some threads of a block finish while others wait at a barrier.
static bool run_grid(void (*kernel)(void**), void** values, unsigned columns, unsigned rows, unsigned threads) {
    body = kernel, arguments = values, blockDim = {threads, 1};
    for (unsigned t = 0; HAS_BARRIERS && t < threads; ++t) {
        getcontext(&fibres[t]);
        fibres[t].uc_stack = {stacks[t], 0, sizeof stacks[t]};
        makecontext(&fibres[t], run_fibre, 0);
        blocks_finished[t] = 0;
    }
    for (unsigned block = 0; block < columns * rows; ++block) {
        blockIdx = {block % columns, block / columns};
        for (unsigned finished = 0; finished < threads;) {
            for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
                if (HAS_BARRIERS) swapcontext(&scheduler, &fibres[threadIdx.x]);
                else body(arguments);
                finished += !HAS_BARRIERS || blocks_finished[threadIdx.x] > block;
            }
            if (finished % threads) return false;
        }
    }
    return true;
}

template <class... Types, unsigned long... I>
static void unpack(void (*kernel)(Types...), void** values, std::index_sequence<I...>) {
    kernel(*(Types*)values[I]...);
}
template <class... Types>
static void apply(void (*kernel)(Types...), void** values) {
    unpack(kernel, values, std::index_sequence_for<Types...>());
}
template <class... Types>
static int argument_size(void (*)(Types...), int index) {
    const int sizes[] = {sizeof(Types)..., 0};
    return sizes[index];
}

#define EXPORT(kernel)                                                                                  \
    extern "C" int kernel##_argument_size(int index) { return argument_size(kernel, index); }           \
    extern "C" bool kernel##_run(void** values, unsigned columns, unsigned rows, unsigned threads) {    \
        return run_grid([](void** given) { apply(kernel, given); }, values, columns, rows, threads);    \
    }
