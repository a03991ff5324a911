# Completion for stethos, which knows the candidates itself.

function __stethos_candidates
    set -l words (commandline --tokenize --current-process --cut-at-cursor)
    set -l partial (commandline --current-token --cut-at-cursor)
    $words[1] complete -- $words[2..] "$partial" 2>/dev/null
end

complete -c stethos -n 'count (__stethos_candidates) >/dev/null' -f -a '(__stethos_candidates)'
