#compdef hairpin
# Completion of hairpin in zsh. The program itself knows the candidates.
local before=$compstate[nmatches]
local -a offers
offers=("${(@f)$(${~words[1]} --complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null; print .)}")
offers[-1]=()
compadd -S '' -- ${(M)offers:#*[=:.]}
compadd -- ${offers:#*[=:.]}
if (( ${#offers} > ${#${offers:#}} )); then
    compset -P '*[=:]'
    _files
fi
(( compstate[nmatches] > before ))
