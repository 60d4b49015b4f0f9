// CUDA's built-in names, for compiling generated kernels as plain C++. threads.cpp runs each CUDA thread as a fibre.

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
#define fabsf __builtin_fabsf
#define sqrtf __builtin_sqrtf
#define rintf __builtin_rintf
#define __ffs __builtin_ffs

struct Index { unsigned x; };
extern Index threadIdx, blockIdx, gridDim;
void __syncthreads();
float __shfl_xor_sync(unsigned mask, float value, int distance);
unsigned __ballot_sync(unsigned mask, int vote);

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
