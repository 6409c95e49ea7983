// Each script hands the words up to the cursor to `lxpod __complete`, and offers files if that prints nothing.
export const SCRIPTS = {
  bash: `_lxpod() {
  local line=\${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=('')
  mapfile -t COMPREPLY < <("\${words[0]}" __complete -- "\${words[@]:1}" 2>/dev/null)
  # Bash replaces only what follows an equals sign.
  [[ \${words[-1]} == -*=* ]] && COMPREPLY=("\${COMPREPLY[@]#*=}")
  return 0
}
complete -o default -F _lxpod lxpod
`,
  zsh: `#compdef lxpod
_lxpod() {
  local -a candidates
  candidates=(\${(f)"$("\${words[1]}" __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( \${#candidates} )); then compadd -a candidates; else _files; fi
}
if [[ \${funcstack[1]} == _lxpod ]]; then _lxpod "$@"; else compdef _lxpod lxpod; fi
`,
  fish: `function __lxpod_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l candidates (lxpod __complete -- $words[2..-1] "$current" 2>/dev/null)
    if set -q candidates[1]
        printf '%s\\n' $candidates
    else
        __fish_complete_path "$current"
    end
end
complete -c lxpod -f -a '(__lxpod_complete)'
`,
};
