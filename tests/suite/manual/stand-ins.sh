# shellcheck shell=bash
# The start of each shell in which commands.rs follows a page. Where the manual has its reader build or install warpld,
# these functions use what the tests have built already.
exec 2>&1
real_home=$HOME
built=$(dirname "$NATIVE_MODULE")
export HOME=$NEW_HOME

cargo() {
  case $1 in
    run) [[ $2 == -- ]] && warpld "${@:3}" ;;
    install) [[ -e $PROJECT/${*: -1}/src/main.rs ]] ;;
    build) build_plugin ;;
    *) false ;;
  esac
}

# It shares the tests' target folder and profile, so that the SDK's dependencies are built once.
build_plugin() {
  local name profile=dev
  name=$(basename "$PWD")
  [[ $built != */release ]] || profile=release
  cp "$PROJECT/Cargo.lock" .
  HOME=$real_home "$CARGO" build --quiet --profile $profile --target-dir "$built/.." &&
    install -D --target-directory target/release "$built/lib${name//-/_}.so"
}

python3() {
  HOME=$real_home command python3 "$@"
}

pip() {
  local numpy=$built/manual-numpy
  [[ $* == "install . numpy" ]] || return
  if [[ ! -e $numpy/complete ]]; then
    python3 -m pip install --quiet --no-compile --upgrade --target "$numpy" numpy && touch "$numpy/complete" || return
  fi
  mkdir ~/site
  cp -R "$PROJECT/host/python/warpld" ~/site
  ln -s "$NATIVE_MODULE" ~/site/warpld/_native.abi3.so
  export PYTHONPATH=~/site:$numpy
}
