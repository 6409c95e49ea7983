apiVersion: v2
name: guestbook
description: A guestbook behind HTTPS, with its entries on a claim and its greeting in a custom resource
version: 0.1.0
kubeVersion: '>=1.30.0-0'
