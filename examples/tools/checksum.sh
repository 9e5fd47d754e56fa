# The manifest admits one argument, with nothing that JSON escapes, so `cut` can read it.
set -eu
path=$(cut -d '"' -f 4)
sha256=$(sha256sum < "$path")
lines=$(wc -l < "$path")
printf '{"sha256": "%s", "lines": %d}\n' "${sha256%% *}" "$lines"
