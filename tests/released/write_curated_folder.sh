#!/usr/bin/env bash
# Writes an output folder that people have worked on for some days: write_curated_folder.sh DESTINATION
#
# It has two sets of options, corrections, a redo, redaction, a forgotten and a pruned file, edited files and
# a published copy. Run it with the release's `tapemill` on the PATH. It works in /example, which it
# creates and removes. DESTINATION gets all of that except the recordings and the cache.
set -euo pipefail
examples=$(cd "$(dirname "$0")/../../examples" && pwd)
destination=$(realpath "$1")

mkdir /example
trap 'rm -rf /example' EXIT
cd /example
cp -r "$examples/archive" archive
cp "$examples/calls/order.opus" "$examples/interviews/mill.opus" archive/harbour
printf '%s\n' path,series harbour/,Coast orchard/apples.flac,Land >manifest.csv
echo 'thick fog -> sea fret' >rules.txt
echo 'lighthouse' >secrets.txt
echo 'drinks?' >orchard-secrets.txt
usual=(-o out --root archive --cache cache --model tiny --manifest manifest.csv --replace rules.txt
  --formats srt,txt --publish published)

tapemill run archive/orchard archive/workshop "${usual[@]}" --set decode.timestamps=true
tapemill redo out orchard --redact orchard-secrets.txt
tapemill run archive/harbour "${usual[@]}" --language en --prompt 'The lighthouse.'
sed 's/harbour/haven/I' "$examples/texts/harbour/evening.mp3.txt" >fixed.txt
tapemill correct out harbour/evening.mp3 fixed.txt
tapemill correct out harbour/mill.opus "$examples/interviews/mill.txt"
tapemill redo out harbour/morning.opus --beam-size 2
tapemill forget out workshop/table.m4a
sed -i 's/empty baskets/wicker baskets/' out/transcripts/orchard/apples.flac.srt
rm archive/harbour/mill.opus fixed.txt
tapemill run archive/harbour "${usual[@]}" --language en --prompt 'The lighthouse.' --prune \
  --redact secrets.txt
echo 'Checked on Monday.' >>out/transcripts/harbour/morning.opus.txt

rm -r archive cache out/.tapemill/lock
cp -r /example "$destination"
