// The crop of runtime/crop.py, for frames in device memory. One thread takes one pixel of one crop.
//
// Macros: YUV_0 to YUV_11, the 3x4 matrix from (Y, U, V, 1) to BGR.

// Mirrors Job in cropping.py. Strides and offsets are in bytes, and may be negative.
struct Job {
    const unsigned char* pixels;  // null: leave this crop as it is
    long long row_stride, column_stride;
    long long channel_offsets[3];  // of blue, green and red within a pixel
    int width, height;
    int is_nv12, has_fill;
    float step_x, left, step_y, top;  // from the crop's pixel indices to the frame's
    float fill[3];
};

// Bilinear, repeating the plane's edge, and rounded as if stored in a byte.
__device__ inline float sample(
    const unsigned char* plane, long long row_stride, long long column_stride, int width, int height, float x, float y
) {
    x = fminf(fmaxf(x, 0.0f), width - 1.0f);
    y = fminf(fmaxf(y, 0.0f), height - 1.0f);
    const int column = (int)x, row = (int)y;
    const float across = x - column, down = y - row;
    const long long right = column + 1 < width ? column_stride : 0;
    const unsigned char* upper = plane + row * row_stride + column * column_stride;
    const unsigned char* lower = row + 1 < height ? upper + row_stride : upper;
    const float above = upper[0] + across * (upper[right] - upper[0]);
    const float below = lower[0] + across * (lower[right] - lower[0]);
    return floorf(above + down * (below - above) + 0.5f);
}

__device__ inline void crop_pixel(const Job& job, unsigned char* crop, int size) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (job.pixels == nullptr || index >= size * size) return;
    const float x = job.left + job.step_x * (index % size), y = job.top + job.step_y * (index / size);
    const bool outside = x < -0.5f || x >= job.width - 0.5f || y < -0.5f || y >= job.height - 0.5f;

    float color[3];
    if (job.has_fill && outside) {
        for (int c = 0; c < 3; ++c) color[c] = job.fill[c];
    } else if (job.is_nv12) {
        const float luma = sample(job.pixels, job.row_stride, job.column_stride, job.width, job.height, x, y);
        float chroma[2];
        for (int c = 0; c < 2; ++c)
            chroma[c] = sample(
                job.pixels + job.height * job.row_stride + c * job.column_stride, job.row_stride,
                2 * job.column_stride, job.width / 2, job.height / 2, x / 2 - 0.25f, y / 2 - 0.25f
            );
        const float weights[3][4] = {
            {YUV_0, YUV_1, YUV_2, YUV_3}, {YUV_4, YUV_5, YUV_6, YUV_7}, {YUV_8, YUV_9, YUV_10, YUV_11}
        };
        for (int c = 0; c < 3; ++c)
            color[c] = weights[c][0] * luma + weights[c][1] * chroma[0] + weights[c][2] * chroma[1] + weights[c][3];
    } else {
        for (int c = 0; c < 3; ++c)
            color[c] = sample(
                job.pixels + job.channel_offsets[c], job.row_stride, job.column_stride, job.width, job.height, x, y
            );
    }
    for (int c = 0; c < 3; ++c) crop[3 * index + c] = (unsigned char)fminf(fmaxf(rintf(color[c]), 0.0f), 255.0f);
}

// The jobs are read from memory, so that one CUDA graph serves every frame and window.
extern "C" __global__ void crop_batch(const Job* __restrict__ jobs, unsigned char* __restrict__ crops, int size) {
    crop_pixel(jobs[blockIdx.y], crops + 3LL * size * size * blockIdx.y, size);
}

extern "C" __global__ void crop_one(Job job, unsigned char* crop, int size) {
    crop_pixel(job, crop, size);
}
