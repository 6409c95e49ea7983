#!/bin/sh
# A POST adds its first line to the book. Every request gets the greeting, and then the book.
if [ "$REQUEST_METHOD" = POST ]; then
  printf '%s\n' "$(head -c "${CONTENT_LENGTH:-0}" | head -n 1 | cut -c 1-200)" >>/data/entries
fi
printf 'Content-Type: text/plain; charset=utf-8\nX-Content-Type-Options: nosniff\n\n'

account=/var/run/secrets/kubernetes.io/serviceaccount
timeout 5 wget -qO- --header "Authorization: Bearer $(cat $account/token)" \
  "http://127.0.0.1:8001/apis/guestbook.example/v1/namespaces/$(cat $account/namespace)/greetings/$GREETING" |
  sed -n 's/.*"text": *"\([^"]*\)".*/\1/p'
cat /data/entries
