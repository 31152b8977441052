#!/usr/bin/env bash
# Writes the output folder that the tests of later releases must open: write_folder.sh DESTINATION
#
# Run it once for each format version, with that release's `tapemill` on the PATH. The tables hold
# absolute paths, so it works in /example, which it creates and removes.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

mkdir /example
trap 'rm -rf /example' EXIT
cp -r "$here/../../examples/archive" /example/archive
echo "not audio" >/example/archive/broken.wav

tapemill run /example/archive -o /example/out --cache /example/cache --model tiny \
  --manifest "$here/manifest.csv" --replace "$here/corrections.txt" --formats srt,vtt,txt ||
  [ $? = 1 ] # broken.wav fails
sed -i 's/empty baskets/wicker baskets/' /example/out/transcripts/orchard/apples.flac.srt
tapemill forget /example/out workshop/table.m4a --cache /example/cache
rm -f /example/out/.tapemill/lock
cp -r /example/out "$1"
