# Completion of hairpin in fish. The program itself knows the candidates.
function __hairpin_offers
    set -l words (commandline -opc)
    set -l program $words[1]
    set -e words[1]
    set -l word (commandline -ct)
    for offer in ($program --complete $words "$word" 2>/dev/null)
        if test -n "$offer"
            echo $offer
        else
            set -l head (string match -r '^.*[=:]' -- "$word")
            set -l tail (string replace -r '^.*[=:]' '' -- "$word")
            string join \n -- "$head"(__fish_complete_path "$tail")
        end
    end
end
complete -c hairpin -f -a '(__hairpin_offers)'
