# An environment of three turns, for exec:, in which all that it may name is hard to show as text.
# It is won by never going down.
odd='</script><!--<script><img src=x onerror=alert(1)>\u001b]0;title\u0007\u009b2J'
up='up <b>€\u001b[1m'
tasks() {
    printf '{"tasks":["%s1%s","%s2%s"],' "$1" "$odd" "$1" "$odd"
    printf '"kinds":{"%s1%s":"low%s","%s2%s":"constructor"}}\n' "$1" "$odd" "$odd" "$1" "$odd"
}
state() {
    done=false reward=0 distance=$((3 - rung))
    [ $turn = 3 ] && done=true
    [ $rung = 3 ] && reward=1
    [ $rung = $turn ] || distance=-1
    printf '{"observation":"Rung %s. %s","actions":["%s","down"],"expert":["%s"],' \
        $rung "$odd" "$up" "$up"
    printf '"reward":%s,"done":%s,"distance":%s}\n' $reward $done $distance
}
while read -r request; do
    case $request in
    *'"tasks"'*'"train"'*) tasks a ;;
    *'"tasks"'*'"test"'*) tasks b ;;
    *'"tasks"'*) tasks c ;;
    *'"reset"'*) turn=0 rung=0 && state ;;
    *'"step"'*'"break"'*) printf '{"error":"broken %s"}\n' "$odd" ;;
    *'"step"'*'"up '*) turn=$((turn + 1)) rung=$((rung + 1)) && state ;;
    *'"step"'*) turn=$((turn + 1)) && state ;;
    *) echo '{"error":"unknown op"}' ;;
    esac
done
