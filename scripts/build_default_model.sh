#!/usr/bin/env bash
# Rebuilds the default model on Debian 12: bash scripts/build_default_model.sh DATA CORPORA
# DATA is the public data's directory. CORPORA holds a clone of each repository that the model card
# in docs/method.md lists. Running the script again resumes it.
set -euo pipefail
data=$(realpath "$1")
corpora=$(realpath "$2")
cd "$(dirname "$0")/.."
prepared=build/corpus

if [ ! -d "$corpora/music" ]; then
    mkdir -p "$corpora/music.partial"
    (
        cd "$corpora/music.partial"
        apt-get download asc-music drascula-music extremetuxracer-data frozen-bubble-data \
            lincity-ng-data planetblupi-music-ogg singularity-music supertux-data \
            warzone2100-music wesnoth-1.16-music xmoto-data
        for package in *.deb; do dpkg-deb --extract "$package" .; done
        # Smaller files are sound effects.
        find . ! -type d ! \( -size +600k -regex '.*\.\(ogg\|mp3\|opus\)' \) -delete
    )
    mv "$corpora/music.partial" "$corpora/music"
fi

python scripts/prepare_corpora.py "$data" "$corpora" $prepared
duologue train $prepared/speech.tsv --labeled-calls $prepared/calls.tsv \
    --held-out $prepared/held_out_speech.tsv --held-out-calls $prepared/held_out_calls.tsv \
    --noise-from $prepared/noise --music-from $prepared/music \
    --initial-model tests/data/release-0.1.0/bayes.npz \
    --steps 0 --vad-steps 19300 --batch-size 128 --calls 3000 \
    --checkpoints build/checkpoints -o src/duologue/diarization/models/bayes.npz
