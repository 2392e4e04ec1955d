// A frozen policy with its repair, written by `esm export`. It can be called from C or C++.
//
// Write the observation and the context into a stream, call esm_step, and read the output and the
// report. Each array has the batch as its first axis. No call but esm_open allocates memory, and
// streams share nothing, so each may have its own thread.
#ifndef ESM_STEP_H
#define ESM_STEP_H

#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#else
#include <stdalign.h>
#include <stdbool.h>
#endif

// `least` and `most` bound each step's microsteps: lower `most` when time is short.
// `state_...` and `carry_...` are all that passes from step to step.
typedef struct esm_stream {
$fields
} esm_stream;

// Takes the contents of weights.bin, and copies them. Returns NULL if they are not this package's.
esm_stream* esm_open(const void* weights, size_t size);
void esm_close(esm_stream* stream);

// Starts a new episode in each row where `reset_mask` is true, as at first it is in all.
void esm_reset(esm_stream* stream);

// Reads the observation and the context, repairs, and writes the output and the report.
void esm_step(esm_stream* stream);

// Whether the repair can also run after the output was used. A goal takes each measurement with
// the next observation, through esm_step, and NaN where there is none.
#define ESM_TWO_CALLS $two_calls
#if ESM_TWO_CALLS
void esm_predict(esm_stream* stream);  // reads the observation, and writes the unrepaired output
bool esm_observe(esm_stream* stream);  // reads the context; false if no prediction is waiting
#endif

// vectors.bin holds, for each test vector, the given arrays and then those that PyTorch computed.
#define ESM_VECTORS $vectors
#define ESM_TOLERANCE $tolerance
#define ESM_GIVEN(VISIT) $given
#define ESM_EXPECTED(VISIT) $expected
#define ESM_MEMORY $memory

#ifdef __cplusplus
}
#endif
#endif
