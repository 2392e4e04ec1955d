// Written by `esm export`. Build it without -ffast-math: the step tests for NaN.
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "build without -ffast-math and -ffinite-math-only: the step tests for NaN"
#endif
#include "esm_step.h"

#include <stdlib.h>

$program

namespace {

struct Block {
  alignas(64) char memory[ESM_MEMORY];  // the esm_stream, and then room to work in
  alignas(64) char weights[$weights + 1];
  bool waiting;  // whether a prediction has yet to be committed
};

Block* block_of(esm_stream* stream) { return reinterpret_cast<Block*>(stream); }

// A prediction that nothing was observed for is committed as proposed.
Block* settled(esm_stream* stream) {
  Block* block = block_of(stream);
  if (block->waiting) run_skip(block->memory, block->weights);
  block->waiting = false;
  return block;
}

uint32_t crc32(const unsigned char* data, size_t size) {
  uint32_t crc = ~0u;
  for (size_t i = 0; i < size; ++i) {
    crc ^= data[i];
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320u : 0);
  }
  return ~crc;
}

}  // namespace

esm_stream* esm_open(const void* weights, size_t size) {
  if (size != $weights || crc32(static_cast<const unsigned char*>(weights), size) != ${checksum}u) {
    return nullptr;
  }
  Block* block = static_cast<Block*>(aligned_alloc(64, sizeof(Block)));
  if (!block) return nullptr;
  memset(block, 0, sizeof(Block));
  memcpy(block->weights, weights, size);
  esm_stream* stream = reinterpret_cast<esm_stream*>(block);
  stream->most = $unlimited;
  for (bool& row : stream->reset_mask) row = true;
  esm_reset(stream);
  return stream;
}

void esm_close(esm_stream* stream) { free(stream); }

void esm_reset(esm_stream* stream) {
  Block* block = settled(stream);
  run_reset(block->memory, block->weights);
}

void esm_step(esm_stream* stream) {
  Block* block = settled(stream);
  run_propose(block->memory, block->weights);
  run_repair(block->memory, block->weights);
}

#if ESM_TWO_CALLS
void esm_predict(esm_stream* stream) {
  Block* block = settled(stream);
  run_propose(block->memory, block->weights);
  run_predict(block->memory, block->weights);
  block->waiting = true;
}

bool esm_observe(esm_stream* stream) {
  Block* block = block_of(stream);
  if (!block->waiting) return false;
  run_repair(block->memory, block->weights);
  block->waiting = false;
  return true;
}
#endif
