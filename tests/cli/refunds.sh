# A tool-calling environment of two turns, for exec:. It is won by looking the order up, and then
# refunding it. It offers no snapshots.
tool() {
    printf '{"type":"function","function":{"name":"%s","parameters":' "$1"
    printf '{"type":"object","properties":{"order":{"type":"integer"}},"required":["order"]}}}'
}
expert() {
    printf '"expert":["<tool_call>\\n{\\"name\\": \\"%s\\", ' "$1"
    printf '\\"arguments\\": {\\"order\\": 7}}\\n</tool_call>"]'
}
tools="[$(tool lookup),$(tool refund)]"
lookup=$(expert lookup)
refund=$(expert refund)
while read -r request; do
    case $request in
    *'"tasks"'*'"train"'*) reply='"tasks":["a","b"]' ;;
    *'"tasks"'*'"test"'*) reply='"tasks":["c","d"]' ;;
    *'"tasks"'*) reply='"tasks":["e"]' ;;
    *'"reset"'*)
        state=start
        reply='"system":"Look first.","observation":"Refund order 7.","reward":0,"done":false'
        reply="$reply,\"tools\":$tools,$lookup"
        ;;
    *'"step"'*)
        case $state$request in
        start*'"lookup"'*) state=seen role=tool text='paid 19.99' reward=0 done=false ;;
        start*) state=blind role=user text='Well?' reward=0 done=false ;;
        seen*'"refund"'*) role=tool text=refunded reward=1 done=true ;;
        *) role=user text=Bye. reward=0 done=true ;;
        esac
        reply="\"messages\":[{\"role\":\"$role\",\"content\":\"$text\"}]"
        reply="$reply,\"reward\":$reward,\"done\":$done,$refund"
        ;;
    *) reply='"error":"unknown op"' ;;
    esac
    printf '{%s}\n' "$reply"
done
