// What the generated kernels call. It needs only the C library, and GCC or Clang.
#include <math.h>
#include <stdint.h>
#include <string.h>

#define KERNEL static __attribute__((noinline)) void
#define INLINE static inline __attribute__((always_inline))
#define FOR(i, n) for (int64_t i = 0; i < (n); ++i)
#define SUM _Pragma("omp simd reduction(+ : s)")
#define ANY _Pragma("omp simd reduction(| : s)")

// As in PyTorch, a NaN wins.
template <class T> INLINE T larger(T a, T b) { return (a != a) | (a > b) ? a : b; }
template <class T> INLINE T smaller(T a, T b) { return (a != a) | (a < b) ? a : b; }
template <class T> INLINE T magnitude(T x) { return x < 0 ? -x : x; }

// Python's remainder, which has the sign of b. A whole number over zero gives zero.
template <class T> INLINE T modulo(T a, T b) {
  const T r = T(0.5) != 0 ? T(fmod(a, b)) : b != 0 ? T(int64_t(a) % int64_t(b)) : 0;
  return r != 0 && (r < 0) != (b < 0) ? r + b : r;
}
template <class T> INLINE T quotient(T a, T b) { return T(0.5) != 0 || b != 0 ? a / b : 0; }

// An index from the data never leaves its array.
INLINE int64_t within(int64_t index, int64_t length) {
  return index < 0 ? 0 : index < length ? index : length - 1;
}

// Single-precision exp, expm1 and tanh, good to a few units in the last place. Unlike the C
// library's, they let a loop use vector instructions.
INLINE float expm1_near_zero(float x) {  // Taylor's series, for |x| <= ln(2) / 2
  const float tail = 1 / 24.f + x * (1 / 120.f + x * (1 / 720.f + x * (1 / 5040.f)));
  return x + x * x * (1 / 2.f + x * (1 / 6.f + x * tail));
}
INLINE float exp_of(float x) {  // 2^n exp(x - n ln 2)
  const float held = x > -87.f ? (x < 88.3f ? x : 88.3f) : -87.f;
  const int32_t n = int32_t(held * 1.442695041f + 128.5f) - 128, bits = (n + 127) << 23;
  float scale;
  memcpy(&scale, &bits, sizeof scale);
  const float y = scale * (1 + expm1_near_zero(held - n * 0.693359375f + n * 2.12194440e-4f));
  return x > -87.f ? (x < 88.3f ? y : INFINITY) : (x == x ? 0.f : x);
}
INLINE float expm1_of(float x) {
  const float near = expm1_near_zero(x), far = exp_of(x) - 1;
  return fabsf(x) < 0.34f ? near : far;
}
INLINE float tanh_of(float x) {
  const float e = expm1_of(2 * smaller(fabsf(x), 10.f));
  return copysignf(e / (e + 2), x);
}
INLINE double exp_of(double x) { return exp(x); }
INLINE double expm1_of(double x) { return expm1(x); }
INLINE double tanh_of(double x) { return tanh(x); }

template <class From, class To>
static void copy_runs(const From* __restrict from, To* __restrict to, const int32_t* runs, int count) {
  for (; count--; runs += 3) FOR(i, runs[2]) to[runs[0] + i] = from[runs[1] + i];
}

// r = a b, for a (M, K) and b (K, N). The other arguments are each one's two strides.
#define SHAPES class T, int M, int K, int N, int A0, int A1, int B0, int B1, int R0, int R1
#define MATRICES const T *__restrict a, const T *__restrict b, T *__restrict r

template <SHAPES> INLINE void product_by_dots(MATRICES) {
  FOR(i, M) FOR(j, N) {
    T s = 0;
    SUM FOR(k, K) s += a[A0 * i + A1 * k] * b[B0 * k + B1 * j];
    r[R0 * i + R1 * j] = s;
  }
}

template <SHAPES> INLINE void tile(MATRICES) {  // small enough to stay in registers
  T s[M ? M : 1][N ? N : 1] = {};
  FOR(k, K) _Pragma("GCC unroll 6") FOR(i, M) {
    const T x = a[A0 * i + A1 * k];
    _Pragma("omp simd") FOR(j, N) s[i][j] += x * b[B0 * k + B1 * j];
  }
  FOR(i, M) FOR(j, N) r[R0 * i + R1 * j] = s[i][j];
}

template <SHAPES> INLINE void band(MATRICES) {
  constexpr int W = (M > 2 ? 64 : M > 1 ? 128 : 256) / sizeof(T), rest = N / W * W;
  FOR(j, N / W) tile<T, M, K, W, A0, A1, B0, B1, R0, R1>(a, b + B1 * W * j, r + R1 * W * j);
  if (N % W) tile<T, M, K, N % W, A0, A1, B0, B1, R0, R1>(a, b + B1 * rest, r + R1 * rest);
}

template <SHAPES> INLINE void product_by_rows(MATRICES) {
  constexpr int rest = M / 6 * 6;
  FOR(i, M / 6) band<T, 6, K, N, A0, A1, B0, B1, R0, R1>(a + A0 * 6 * i, b, r + R0 * 6 * i);
  if (M % 6) band<T, M % 6, K, N, A0, A1, B0, B1, R0, R1>(a + A0 * rest, b, r + R0 * rest);
}

// Overwrites x, which is (n, columns), with a^-1 x, by elimination with pivoting. It destroys a.
template <class T> static void solve(T* __restrict a, T* __restrict x, int n, int columns) {
  FOR(i, n) {
    int64_t best = i;
    for (int64_t j = i + 1; j < n; ++j) best = fabs(a[j * n + i]) > fabs(a[best * n + i]) ? j : best;
    FOR(k, n) { const T held = a[i * n + k]; a[i * n + k] = a[best * n + k]; a[best * n + k] = held; }
    FOR(k, columns) { T &p = x[i * columns + k], &q = x[best * columns + k], held = p; p = q; q = held; }
    for (int64_t j = i + 1; j < n; ++j) {
      const T scale = a[j * n + i] / a[i * n + i];
      _Pragma("omp simd") FOR(k, n) a[j * n + k] -= scale * a[i * n + k];
      FOR(k, columns) x[j * columns + k] -= scale * x[i * columns + k];
    }
  }
  for (int64_t i = n - 1; i >= 0; --i) FOR(k, columns) {
    for (int64_t j = i + 1; j < n; ++j) x[i * columns + k] -= a[i * n + j] * x[j * columns + k];
    x[i * columns + k] /= a[i * n + i];
  }
}

// Jacobi's method, for a symmetric a, which it destroys: rising eigenvalues, and vectors as rows.
template <class T> static void diagonalise(T* a, T* values, T* vectors, int n) {
  T largest = 0;
  FOR(i, n * n) { largest = larger(largest, magnitude(a[i])); vectors[i] = i % (n + 1) == 0; }
  const T negligible = largest * (sizeof(T) == 4 ? 1e-8 : 1e-17);
  auto rotate = [n](T* p, T* q, int stride, T c, T s) {
    FOR(k, n) { const T u = p[k * stride], v = q[k * stride]; p[k * stride] = c * u - s * v; q[k * stride] = s * u + c * v; }
  };
  for (int sweep = 0, turned = 1; turned && sweep < 50; ++sweep) {
    turned = 0;
    FOR(q, n) FOR(p, q) if (magnitude(a[p * n + q]) > negligible) {
      const T gap = (a[q * n + q] - a[p * n + p]) / (2 * a[p * n + q]);
      const T tangent = (gap < 0 ? -1 : 1) / (magnitude(gap) + sqrt(1 + gap * gap));
      const T c = 1 / sqrt(1 + tangent * tangent);
      rotate(vectors + p * n, vectors + q * n, 1, c, tangent * c);
      rotate(a + p * n, a + q * n, 1, c, tangent * c);
      rotate(a + p, a + q, n, c, tangent * c);
      a[p * n + q] = a[q * n + p] = 0;
      turned = 1;
    }
  }
  FOR(i, n) values[i] = a[i * n + i];
  FOR(i, n) FOR(j, i) if (values[i] < values[j]) {
    const T held = values[i]; values[i] = values[j]; values[j] = held;
    rotate(vectors + i * n, vectors + j * n, 1, 0, 1);  // swaps them, and flips one's sign
  }
}
