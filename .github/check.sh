#!/usr/bin/env bash
# The step of action.yml. It runs the tenantry on PATH, else that of the release that the action is
# pinned to, else one that it builds from the action's own source.
set -euo pipefail
folder=$(mktemp -d "$RUNNER_TEMP/tenantry.XXXXXX")

if command -v tenantry >/dev/null; then
  tenantry=tenantry
elif [[ $ACTION_REF =~ ^v[0-9]+\.[0-9]+\.[0-9]+ && $(uname -s) == Linux ]]; then
  name=tenantry-${ACTION_REF#v}-$(uname -m)-linux
  for file in "$name.tar.gz" SHA256SUMS; do
    curl --fail --silent --show-error --location --retry 3 --output "$folder/$file" \
      "$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$ACTION_REF/$file"
  done
  (cd "$folder" && sha256sum --check --ignore-missing --quiet SHA256SUMS && tar -xzf "$name.tar.gz")
  tenantry=$folder/$name/tenantry
else
  # Not from the checkout, whose Cargo settings may be a stranger's.
  (cd "$GITHUB_ACTION_PATH" && cargo install --locked --path crates/tenantry --root "$folder")
  tenantry=$folder/bin/tenantry
fi

arguments=(check --format github)
if [[ -n $CHECK_BASE ]]; then
  if ! git rev-parse --verify --quiet --end-of-options "$CHECK_BASE^{commit}" >/dev/null; then
    git fetch --quiet --depth 1 -- origin "$CHECK_BASE"
    CHECK_BASE=FETCH_HEAD
  fi
  arguments+=("--base=$CHECK_BASE")
fi
while IFS= read -r line; do
  if [[ -n $line ]]; then arguments+=("$line"); fi
done <<<"$CHECK_ARGUMENTS"$'\n--\n'"$CHECK_PATHS"
exec "$tenantry" "${arguments[@]}"
