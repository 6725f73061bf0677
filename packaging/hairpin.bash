# Completion of hairpin in bash. The program itself knows the candidates.
_hairpin() {
    local line=${COMP_LINE:0:COMP_POINT} words offer
    read -ra words <<<"$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    # Bash replaces only what follows the word's last = or :, which is $2.
    local kept=${words[-1]%"$2"}
    COMPREPLY=()
    while IFS= read -r offer; do
        if [[ $offer ]]; then
            COMPREPLY+=("${offer#"$kept"}")
        else
            compopt -o filenames
            mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
        fi
    done < <("${1/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
    if [[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == *[=:.] ]]; then
        compopt +o filenames -o nospace
    fi
}
complete -F _hairpin hairpin
