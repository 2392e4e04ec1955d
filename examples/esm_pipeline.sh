#!/bin/sh
# Train a small policy, calibrate its repair, and compare the methods on test episodes.
#
#   examples/esm_pipeline.sh [DIR]
#
# It takes a few minutes on one core, and resumes if it is interrupted. The variables below set its
# task and size. `esm train TASK -o DIR`, with no other flag, trains at the shipped policies' size.
set -eu
task=${TASK:-navigation}
folder=${1:-esm-demo/small-$task}
episodes=${EPISODES:-100}

esm train "$task" -o "$folder" --width "${WIDTH:-64}" --updates "${UPDATES:-750}" \
    --batch-size "${BATCH_SIZE:-512}" --validation-episodes "$episodes" \
    --calibration-episodes "${TRIAL_EPISODES:-100}"

esm evaluate "$task" --checkpoint "$folder" --seeds 3,7 --episodes "$episodes" \
    --latency-steps "$episodes"

# For scripts, the same figures as JSON.
esm evaluate "$task" --checkpoint "$folder" --seeds 3,7 --episodes "$episodes" \
    --methods frozen,esm --latency-steps 0 --json >"$folder/results.json"
echo "Wrote $folder/results.json"
