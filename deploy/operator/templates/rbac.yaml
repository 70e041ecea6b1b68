apiVersion: v1
kind: ServiceAccount
metadata:
  name: lazuli-operator
  namespace: {{ toJson .Release.Namespace }}
  labels:
    {{- include "operator.labels" . | nindent 4 }}
{{- include "operator.grant" (dict "root" . "name" "lazuli-operator-lease" "namespace" .Release.Namespace "rules" (include "operator.leaseRules" .)) }}
{{- range .Values.namespaces | default (list "") }}
{{- include "operator.grant" (dict "root" $ "name" "lazuli-operator" "namespace" . "rules" (include "operator.clusterRules" $)) }}
{{- end }}
{{- if .Values.namespaces }}
{{- include "operator.grant" (dict "root" . "name" (print "lazuli-operator-status-" .Release.Namespace) "namespace" "" "rules" (include "operator.statusRules" .)) }}
{{- end }}
