#!/bin/sh
# manual.sh PROGRAM SECTION SUMMARY ENDING OUTPUT: writes a man page from the program's --help, and from
# that of each command that it lists. ENDING is a file with the last sections.
set -eu
program=$1
name=$(basename "$program")

to_roff() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' | awk '
        /^Usage: / { print ".PP\n.B " substr($0, 8) "\n.PP"; next }
        /^  \\-/ {
            match($0, /^  (\\-o, )?[^ ]+( [A-Z][A-Z:]+| N)?( \.\.\.)?/)
            rest = substr($0, RLENGTH + 1)
            sub(/^ +/, "", rest)
            print ".TP\n.B " substr($0, 3, RLENGTH - 2) "\n\\&" rest
            next
        }
        /^  / { print ".TP\n.B " $1; sub(/^ +[^ ]+ +/, "") }
        /^$/ { pause = 1; next }
        { print (pause ? ".PP\n" : "") "\\&" $0; pause = 0 }'
}

help=$("$program" --help)
{
    printf '.TH %s %s "" "%s"\n.nh\n.ad l\n' "$(echo "$name" | tr '[:lower:]' '[:upper:]')" "$2" "$("$program" --version)"
    printf '.SH NAME\n%s \\- %s\n.SH DESCRIPTION\n' "$name" "$3"
    printf '%s\n' "$help" | to_roff
    for command in $(printf '%s\n' "$help" | awk '/^  [a-z]/ { print $1 }'); do
        help=$("$program" "$command" --help)
        printf '.SH "%s %s"\n' "$name" "$command"
        printf '%s\n' "$help" | to_roff
    done
    cat "$4"
} >"$5.new"
mv "$5.new" "$5"
