# shellcheck shell=bash
# Runs every check, and then names the ones that failed.

failed=()

check() {
  local started=$SECONDS
  printf '\n==== %s\n' "$*"
  "$@" || failed+=("$*")
  echo "==== took $((SECONDS - started)) s"
}

conclude() {
  echo
  if ((${#failed[@]})); then
    printf 'FAILED: %s\n' "${failed[@]}"
    exit 1
  fi
  echo "$0: all checks passed in $SECONDS s"
}
