# shellcheck shell=bash
# Completion for stethos, which knows the candidates itself.

_stethos() {
    # COMP_WORDS is split at colons, which event names have.
    local line=${COMP_LINE:0:COMP_POINT} words
    read -ra words <<<"$line"
    [[ $line != *[[:space:]] ]] || words+=("")
    mapfile -t COMPREPLY < <("$1" complete -- "${words[@]:1}" 2>/dev/null | cut -f1)
    local before=${words[-1]%"$2"}
    COMPREPLY=("${COMPREPLY[@]#"$before"}")
}

complete -o default -F _stethos stethos
