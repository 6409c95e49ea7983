// Files with every attribute that a copy can lose, and a listing that shows those attributes.
import { execFileSync } from 'node:child_process';

const MAKE = String.raw`
mkdir -p odd/empty odd/deep/$(printf 'd%.0s' $(seq 200)) && cd odd
echo secret >private && chmod 600 private && ln private twin && touch -d '2001-02-03 04:05:06.123456789' private
echo text >"$(printf 'not\377utf8\nand a newline')" && touch -d '1960-01-01' ./-old 'back\slash'
ln -s /etc/passwd absolute && ln -s ../../../outside deep/relative && touch -h -d '2002-01-01' absolute
mkfifo pipe
truncate -s 1G sparse hole && echo middle | dd of=sparse bs=1 seek=500000000 conv=notrunc status=none && echo end >>sparse
cp /bin/true program
if [ "$(id -u)" = 0 ]; then
  chown 1234:5678 private && chown -h 7:8 absolute && chown 3000000:70000 program deep
  setfattr -n user.binary -v 0x00ff0a3d private && setfattr -n user.note -v folder empty
  setfattr -n system.posix_acl_access -v 0x0200000001000600ffffffff02000400d204000004000400ffffffff10000400ffffffff20000000ffffffff ./-old
  setcap cap_net_bind_service+ep program
fi
chmod 4751 program && chmod 2750 deep && chmod 1777 empty && touch -d '2003-01-01 00:00:00.5' deep empty .`;

/** A script that lists the directory `odd` below the present one. A sparse file shows as such. */
export const LIST_ODD_FILES = String.raw`(cd odd && export LC_ALL=C
find . -printf '%p %y %m %U:%G %T@ %l' \( -type f -printf ' %s bytes, %n links' -o -true \) -printf '\n' | sort
find . -type f -size +1M -printf '%p %k\n' | awk '$2 < 1000 {print $1, "is sparse"}' | sort
find . -type f -size -2048k -print0 | sort -z | xargs -0 cksum
dd if=sparse bs=1 skip=499999999 count=9 status=none | od -c; tail -c 5 sparse | od -c
if [ "$(id -u)" = 0 ]; then getfattr -dhm- -ehex private empty program ./-old; fi)`;

const bash = (script, cwd) => execFileSync('bash', ['-ec', script], { cwd, encoding: 'utf8' });

export const makeOddFiles = (directory) => bash(MAKE, directory);
export const listOddFiles = (directory) => bash(LIST_ODD_FILES, directory);
