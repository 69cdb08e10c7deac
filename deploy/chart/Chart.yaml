apiVersion: v2
name: preflux
description: A GitHub App that shows what Flux will do with a pull request, before it merges.
type: application
# A release sets both versions from its tag.
version: 0.0.0-dev
appVersion: dev
# The write guard is a ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
keywords: [flux, gitops, github, pull-request, dry-run]
