"""The shell that the file tools run on a host. It keeps to what GNU, BusyBox and the BSDs have in common."""

import re
import time

from longline.shell.quoting import quote

MISSING, DENIED, MOVED, LOOP = 12, 13, 14, 15
"""Exit codes, for what shells word differently or not at all."""

BLOCK_BYTES = 16 << 10
FIRST_BLOCKS = 3

# BusyBox's ls has no -q, hides control characters without it, and does not mark ACLs.
INSPECT = """\
hide=q; ls -dq / >/dev/null 2>&1 || hide=
LC_ALL=C ls -ldn$hide -- "$target" "${target%/*}/." || exit
getfattr -m "^(user|system.posix_acl)" -- "$target" "${target%/*}/." 2>/dev/null
[ -n "$hide" ] || getfacl -s -- "$target" "${target%/*}/." 2>/dev/null
[ -w "$target" ] && echo writable
"""

# GNU cp. Labels are asked for only where there are some, since asking fails on a kernel without SELinux.
COPY_ATTRIBUTES = """\
cp --attributes-only --preserve=mode,xattr$labels -- "$target" "$draft" || exit
LC_ALL=C ls -Lldnq -- "$target" "$draft"
"""

# The draft is complete on the host and the script ignores the signals of a lost link, so it ends either way.
# `1<>` overwrites without truncating: putting the old content back then needs no room on a full disk.
OVERWRITE = """\
trap "" HUP INT PIPE TERM XFSZ
umask 077
put() {
  size=$(wc -c <"$1") && cat -- "$1" 1<>"$target" && dd if=/dev/null of="$target" bs=1 seek=$(($size)) 2>/dev/null
}
old=$backup/content
if ! mkdir -- "$backup"; then rm -f -- "$draft"; exit 1
elif ! { cat -- "$target" >"$old" && true 1<>"$target"; }; then code=1
elif put "$draft"; then code=0; [ -z "$mode" ] || chmod "$mode" "$target" || code=4
elif put "$old"; then code=1
else rm -f -- "$draft"; exit 3
fi
rm -f -- "$draft" "$old"
rmdir -- "$backup"
exit $code
"""

APPEND = """\
trap "" HUP INT PIPE TERM XFSZ
exec <"$draft"
if ! size=$(wc -c <"$target"); then code=1
elif cat >>"$target"; then code=0; [ -z "$mode" ] || chmod "$mode" "$target" || code=4
else code=1; dd if=/dev/null of="$target" bs=1 seek=$(($size)) 2>/dev/null
fi
rm -f -- "$draft"
exit $code
"""

# A path was judged with its links followed, so a link that is in it now was put there since, perhaps to lead root
# astray. `enter` and `hold` refuse one, and keep the directory and the file themselves rather than their names.
# No name holds a slash, so slashes divide what `stat` prints.
_BASICS = f"""\
export LC_ALL=C
if stat -c %i / >/dev/null 2>&1; then as=-c fields=/%f/%s/%Y/%u/%g/%h/%U/%G/%n
else as=-f fields=/%Xp/%z/%m/%u/%g/%l/%Su/%Sg/%N; fi
locate() {{ here=/${{PWD#"${{PWD%%[!/]*}}"}}; case $here/ in /proc/$$/*) here=/proc/self${{here#/proc/$$}}; esac; }}
enter() {{
  cd -P "$1" 2>/dev/null || {{ ls -d "$1/." >/dev/null; exit {MISSING}; }}
  locate; [ "$here" = "$2" ] || exit {MOVED}
}}
hold() {{
  [ ! -L "./$name" ] || exit {MOVED}
  exec 4<"./$name"
  held=/proc/self/fd/4; [ -e $held ] || held=$folder/$name
  [ -f "$held" ] && [ "$(stat $as %d:%i "./$name")" = "$(stat -L $as %d:%i "$held")" ] || exit {MOVED}
}}
"""

# Prints the deepest directory that exists, a name in it, the part of the path below that, and the name's details.
LOCATE = f"""{_BASICS}\
below= hops=0
while :; do
  path=${{path%"${{path##*[!/]}}"}}; name=${{path##*/}}; above=${{path%/*}}/
  if cd -P "$path/" 2>/dev/null; then name=.; break; fi
  if [ "$above" != "$path/" ] && [ ! -d "$above" ]; then below=/$name$below path=$above; continue; fi
  cd -P "$above" 2>/dev/null || exit {DENIED}
  [ -L "./$name" ] || break
  [ $((hops += 1)) -le 16 ] || exit {LOOP}
  path=$(readlink -n "./$name" && echo x) || exit; path=${{path%x}}
  case $path in /*) ;; *) path=./$path; esac
done
locate; printf "%s\\0" "$here" "$name" "$below"
[ ! -e "./$name" ] || stat $as $fields "./$name"
"""

SCAN = f"""{_BASICS}\
enter "$folder" "$folder"
[ -r . ] || exit {DENIED}
find . -mindepth 1 -maxdepth 1 -exec stat $as $fields {{}} +
"""

LINK_TARGETS = r"""xargs -0 sh -c 'for link do readlink -n "$link"; printf "\0"; done' sh"""

# dd seeks, which BusyBox's `tail -c +N` does not. Most readers of a large file want only its first blocks.
READ = f"""{_BASICS}\
enter "$folder" "$folder"; hold
dd bs={BLOCK_BYTES} skip=$skip ${{pause:+count={FIRST_BLOCKS}}} <&4 || exit
[ -z "$pause" ] || {{ read -r more && cat <&4; }}
"""

FETCH = f"""{_BASICS}\
enter "$folder" "$folder"; hold
stat -L $as ${{fields%/*}}/ "$held" && cat <&4 && stat -L $as ${{fields%/*}}/ "$held" >&2
"""

TRUNCATE = f"""{_BASICS}\
enter "$folder" "$folder"; hold
[ -w "$held" ] || exit {DENIED}
[ $(wc -c <"$held") -eq $was ] || exit {MOVED}
dd if=/dev/null of="$held" bs=1 seek=$size || exit 1
[ -z "$mode" ] || chmod "$mode" "$held" || exit 4
"""

UNLINK = f"""{_BASICS}\
enter "$folder" "$folder"
rm -f "./$name" || exit 1
while [ $((made -= 1)) -ge 0 ] && left=${{PWD##*/}} && cd -P .. && rmdir "./$left"; do :; done 2>/dev/null
exit 0
"""

# The draft lies in a directory of its own, which the script stands in and nobody else may enter, so no name that it
# uses can be swapped. It has the target's name because `mv NAME ..` never follows a link that has replaced the target.
# Only a line that comes after the counted content changes the target: the end of the input just removes the draft.
STAGE = f"""{_BASICS}\
made=0 inside= draft=./$name target=./$name held=$folder/$name
tidy() {{
  trap "" HUP INT PIPE TERM
  [ -z "$inside" ] || rm -f "$draft"
  while [ $((made -= 1)) -ge 0 ] && left=${{PWD##*/}} && cd -P .. && rmdir "./$left"; do :; done 2>/dev/null
}}
descend() {{ sure=$made made=0; enter "./$1" "${{here%/}}/$1"; made=$sure; }}
trap tidy EXIT; trap "exit 1" HUP INT PIPE TERM; trap "" XFSZ
enter "$base" "$base"
while [ -n "$parents" ]; do
  next=${{parents%%/*}} parents=${{parents#*/}}
  if mkdir "./$next"; then made=$((made + 1)); elif [ -d "./$next" ]; then made=0; else exit 1; fi
  descend "$next"
done
if [ -n "$replacing" ]; then
  [ -w "$target" ] || {{ [ -e "$target" ] && exit {DENIED}; exit {MOVED}; }}
  [ ! -r "$target" ] || hold
  ({INSPECT})
fi
if ! (umask 077; mkdir "./$room"); then
  [ -n "$replacing" ] && [ ! -w . ] && cd -P /tmp && locate && (umask 077; mkdir "./$room") || exit 1
  echo elsewhere
fi
descend "$room"; made=$((made + 1))
[ -O . ] && [ -z "$(ls -A)" ] || {{ echo "a directory made for the draft is not private" >&2; exit 1; }}
case $(ls -ld .) in d???--[-S]---*) ;; *) chmod go-rwx .; esac
inside=1 target=$held
take() {{ if head -c 1 </dev/null 2>/dev/null; then head -c $size; else dd bs=1 count=$size; fi; }}
set -C; {{ [ $size = 0 ] || take; }} >"$draft" || exit 1; set +C
[ $(wc -c <"$draft") -eq $size ] || exit 1
if [ -n "$flush" ] && ! said=$(dd if=/dev/null conv=notrunc,fsync 2>&1 >>"$draft"); then
  case $said in *conv*|*Usage*) ;; *) echo "$said" >&2; exit 1; esac
fi
[ -z "$owner" ] || chown "$owner" "$draft" 2>/dev/null || echo foreign
[ -z "$masked" ] || final=$(printf %o $(($masked & ~0$(umask))))
while echo waiting; read -r step labels; do
  case $step in
  copy) ({COPY_ATTRIBUTES}) 2>/dev/null;;
  swap)
    trap "" HUP INT PIPE TERM
    [ -z "$final" ] || chmod "$final" "$draft" || [ -z "$mode$replacing" ] || exit 1
    [ -z "$when" ] || TZ=UTC0 touch -c -t "$when" "$draft" 2>/dev/null
    mv -f "$draft" .. && exit
    [ -n "$replacing" ] || exit 1;;
  *)
    [ "$held" -ef "$folder/$name" ] && [ ! -L "$folder/$name" ] || exit {MOVED}
    case $step in append) {APPEND};; overwrite) {OVERWRITE};; esac
  esac
done
exit 1
"""

_SUM = 'sum=sha256sum; command -v $sum >/dev/null || sum="shasum -a 256"\n'
DIGESTS = _SUM + "xargs -0 $sum 2>/dev/null"
PREFIX_DIGEST = _SUM + '[ -f "$file" ] && [ ! -L "$file" ] && head -c $length <"$file" | $sum'
_IN_FOLDER = _BASICS + 'enter "$folder" "$folder"\n'
MAKE_FOLDER = _IN_FOLDER + 'mkdir ${mode:+-m $mode} "./$name"'
REMOVE = _IN_FOLDER + 'if [ -n "$is_folder" ]; then rmdir "./$name"; else rm -f "./$name"; fi'
# Four digits leave a directory's inherited set-group-id bit alone.
SETTLE = f"""{_IN_FOLDER}[ ! -L "./$name" ] || exit {MOVED}
chmod "$mode" "./$name" && TZ=UTC0 touch -c -t "$when" "./$name"
"""
# `mv` would follow a link to a directory, so the new link is made under its own name in a directory of its own.
MAKE_LINK = f"""{_IN_FOLDER}mkdir -m 700 "./$room" || exit
trap 'rm -f "./$room/$name"; rmdir "./$room"' EXIT
ln -s -- "$link" "./$room/$name" && mv -f "./$room/$name" .
"""


def fill(body: str, **values: bytes | int | bool) -> str:
    """The script with its variables set. False is the empty word."""
    return "".join(f"{name}={word(value)}\n" for name, value in values.items()) + body


def moment(mtime: int | None) -> bytes:
    """As `touch -t` takes it, in UTC."""
    return b"" if mtime is None else time.strftime("%Y%m%d%H%M.%S", time.gmtime(max(mtime, 0))).encode()


def octal(mode: int | None) -> bytes:
    return b"" if mode is None else b"%05o" % mode


def word(value: bytes | int | bool) -> str:
    """A script is text, so bytes outside ASCII are spelled in octal."""
    if isinstance(value, int):
        return "" if value is False else f"{value:d}"
    parts = re.split(rb"([\x80-\xff]+)", value)
    return "".join(
        '"$(printf "' + "".join(f"\\{byte:o}" for byte in part) + '")"' if index % 2 else quote(part.decode())
        for index, part in enumerate(parts)
    )
