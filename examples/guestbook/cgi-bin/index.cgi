#!/bin/sh
# A POST adds its first line to the book. Every request gets the greeting, and then the book.
if [ "$REQUEST_METHOD" = POST ]; then
  printf '%s\n' "$(head -c "${CONTENT_LENGTH:-0}" | head -n 1 | cut -c 1-200)" >>/data/entries
fi
printf 'Content-Type: text/plain; charset=utf-8\nX-Content-Type-Options: nosniff\n\n'

# BusyBox's wget can't check the server's certificate. A real program checks it against ca.crt in this folder.
account=/var/run/secrets/kubernetes.io/serviceaccount
api=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT
wget -qO- -T 5 --no-check-certificate --header "Authorization: Bearer $(cat $account/token)" \
  "$api/apis/guestbook.example/v1/namespaces/$(cat $account/namespace)/greetings/$GREETING" |
  sed -n 's/.*"text": *"\([^"]*\)".*/\1/p'
cat /data/entries
