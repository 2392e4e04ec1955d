// Loads the package, checks its test vectors, and steps it. In the package's folder:
//
//   c++ $flags -march=native example.cpp esm_step.cpp -o example
//   ./example [FOLDER]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>
#include <type_traits>

#include "esm_step.h"

static std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// Whether an array is within the tolerance of the bytes at `data`, relative to their largest value.
template <class Array>
static bool agrees(const Array& array, const char* data) {
  using Number = std::remove_all_extents_t<Array>;
  double size = 1, error = 0;
  for (size_t at = 0; at < sizeof array; at += sizeof(Number)) {
    Number own, expected;
    std::memcpy(&own, reinterpret_cast<const char*>(&array) + at, sizeof own);
    std::memcpy(&expected, data + at, sizeof expected);
    if (own == expected || (own != own && expected != expected)) continue;
    if (!std::isfinite(double(own) - expected)) return false;
    size = std::max(size, std::fabs(double(expected)));
    error = std::max(error, std::fabs(double(own) - expected));
  }
  return error <= ESM_TOLERANCE * size;
}

static int fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  return 1;
}

int main(int count, char** arguments) {
  const std::string folder = count > 1 ? arguments[1] : ".";
  const std::string weights = read_file(folder + "/weights.bin");
  const std::string vectors = read_file(folder + "/vectors.bin");
  esm_stream* stream = esm_open(weights.data(), weights.size());
  if (!stream) return fail(folder + "/weights.bin is missing, damaged or another package's");

#define SIZE(name) +sizeof stream->name
  if (vectors.size() != ESM_VECTORS * (0 ESM_GIVEN(SIZE) ESM_EXPECTED(SIZE))) {
    return fail(folder + "/vectors.bin is missing or damaged");
  }
  const char* data = vectors.data();
  const int64_t most = stream->most;
  for (int number = 0; number < ESM_VECTORS; ++number) {
#define LOAD(name) std::memcpy(&stream->name, data, sizeof stream->name), data += sizeof stream->name;
#define CHECK(name)                                                                          \
  if (!agrees(stream->name, data)) return fail("vector " + std::to_string(number) + " differs in " #name); \
  data += sizeof stream->name;
    ESM_GIVEN(LOAD)
    esm_step(stream);
    ESM_EXPECTED(CHECK)
  }
  std::printf("%d test vectors agree with PyTorch\n", ESM_VECTORS);

  // A control loop. Yours writes the observation and the context, and sends the output.
  const int steps = 1000;
  int repairs = 0;
  stream->least = 0, stream->most = most;
  esm_reset(stream);
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; ++step) {
    esm_step(stream);
    repairs += stream->report_accepted[0] > 0;
  }
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  std::printf("%d steps, %d repaired, %.1f microseconds each; the last output starts with %g\n", steps,
              repairs, time.count() / steps, double(stream->output[0][0]));
  esm_close(stream);
}
